# A pod `name` on worker-0 with the `resources` of its one container.
- create:
    apiVersion: v1
    kind: Pod
    metadata: {name: $(name)}
    spec:
      nodeName: worker-0
      containers: [{name: main, image: "example.com/app:1", resources: $(resources)}]
- expect: {resource: pod/$(name), matches: {status: {phase: Running}}}

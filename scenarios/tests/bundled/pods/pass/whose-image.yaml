description: An image belongs to the component that runs it, and not to one whose manifests only have the word in them.
cluster: {topology: sno}
components:
  - name: other
    manifests: {apiVersion: v1, kind: ConfigMap, metadata: {name: controller, namespace: default}}
  - name: mine
    manifests:
      apiVersion: v1
      kind: Pod
      metadata: {name: mine, namespace: default}
      spec: {containers: [{name: main, image: "controller:latest", args: [infinity]}]}
images:
  controller: {program: sleep}
steps:
  - expect: {resource: pod/mine, conditions: {Ready: "True"}, for: 1s}
  - fault: {type: crash, component: mine}
  - expect: {resource: pod/mine, matches: {status: {containerStatuses: [{restartCount: 1}]}}}

name: archive/greeter
description: A pod runs an image archive as its configuration says, and sees nothing of this machine's files.
cluster: {topology: sno}
images:
  example.com/greeter: {archive: greeter.tar}
steps:
  - apply:
      - {apiVersion: v1, kind: ServiceAccount, metadata: {name: greeter}}
      - apiVersion: rbac.authorization.k8s.io/v1
        kind: Role
        metadata: {name: greeter}
        rules: [{apiGroups: [""], resources: [configmaps], verbs: [create]}]
      - apiVersion: rbac.authorization.k8s.io/v1
        kind: RoleBinding
        metadata: {name: greeter}
        roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: greeter}
        subjects: [{kind: ServiceAccount, name: greeter, namespace: default}]
      - apiVersion: v1
        kind: Pod
        metadata: {name: greeter}
        spec:
          serviceAccountName: greeter
          restartPolicy: Never
          containers: [{name: main, image: "example.com/greeter:1"}]
  - expect: {resource: pod/greeter, matches: {status: {phase: Succeeded}}, log: ^configmap/greeting created$}
  - expect: {resource: configmap/greeting, matches: {data: {greeting: from the upper layer}}, for: 1s}
  - name: a pod asks for a file that this machine has, and the image has not
    apply:
      apiVersion: v1
      kind: Pod
      metadata: {name: curious}
      spec:
        serviceAccountName: greeter
        restartPolicy: Never
        containers:
          - {name: main, image: "example.com/greeter:1", args: [create, configmap, users, --from-file=/etc/passwd]}
  - expect: {resource: pod/curious, matches: {status: {phase: Failed}}, log: "/etc/passwd: no such file"}

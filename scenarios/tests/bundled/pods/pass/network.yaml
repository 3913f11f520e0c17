description: A pod reaches Services, pods and mocks by name, and a Service without a ready pod refuses it.
cluster: {release: "4.16", topology: sno}
components:
  - name: node-tuning
mocks:
  bmc: [{path: /power, body: "on"}]
images:
  node-tuning: {program: node-tuning}
  shell: {program: bash}
steps:
  - apply:
      - apiVersion: v1
        kind: Service
        metadata: {name: health, namespace: openshift-cluster-node-tuning-operator}
        spec: {selector: {name: cluster-node-tuning-operator}, ports: [{port: 80, targetPort: 8081}]}
      - {apiVersion: v1, kind: Service, metadata: {name: empty}, spec: {selector: {app: none}, ports: [{port: 80}]}}
  - expect: {resource: endpoints/health, namespace: openshift-cluster-node-tuning-operator, cel: size(object.subsets) > 0}
    save: health
  - apply:
      apiVersion: v1
      kind: Pod
      metadata: {name: caller}
      spec:
        restartPolicy: Never
        containers:
          - name: main
            image: shell
            args:
              - -c
              - |
                get() { (exec 3<>/dev/tcp/$2/$3; printf "GET $4 HTTP/1.0\r\n\r\n" >&3; head -1 <&3) 2>&1 | sed "s/^/$1 /"; }
                get service health.openshift-cluster-node-tuning-operator 80 /healthz
                get pod $(health.subsets[0].addresses[0].ip) 8081 /healthz
                get mock bmc.mock 80 /power
                get empty empty 80 /
                get unknown nowhere.test 80 /
  - expect: {resource: pod/caller, log: "(?s)service HTTP/1.. 200.*pod HTTP/1.. 200.*mock HTTP/1.. 200"}
  - expect: {resource: pod/caller, log: "(?s)empty [^\n]*refused.*unknown [^\n]*not known"}
  - expect: {resource: requests, count: 1, matches: {mock: bmc, path: /power}}

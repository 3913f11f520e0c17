name: operator/operand
description: The operator keeps the agent's DaemonSet, its own Tuned and its ClusterOperator in shape, unless it is told not to.
tags: [operator]
cluster: {release: "4.16", topology: sno, day0: manifests/master-profile.yaml}
components: [node-tuning]
values: {own: openshift-cluster-node-tuning-operator}
invariants:
  - always: {resource: hosts, matches: {reboots: 0, power: Running}}
steps:
  - expect: &in-shape
      resource: daemonset/tuned
      namespace: $(own)
      matches:
        metadata: {ownerReferences: [{kind: Tuned, name: default, controller: true}]}
        spec:
          updateStrategy: {rollingUpdate: {maxUnavailable: 10%}}
          template:
            spec:
              priorityClassName: system-node-critical
              hostNetwork: true
              hostIPC: true
              tolerations: [{operator: Exists, key: null}]
              volumes: [{name: host, hostPath: {path: /}}, {name: kubelet, hostPath: {path: /var/lib/kubelet}}]
              containers:
                - args: [agent, --root=/host, --node-kubeconfig=/var/lib/kubelet/kubeconfig]
                  securityContext: {privileged: true}
                  resources: {requests: {cpu: 10m}}
                  volumeMounts: [{name: host, mountPath: /host}, {name: kubelet, readOnly: true}]
      cel: size(object.spec.template.spec.tolerations) == 1
  - patch: &more-cpu
      resource: daemonset/tuned
      namespace: $(own)
      with: [{op: replace, path: /spec/template/spec/containers/0/resources/requests/cpu, value: 20m}]
  - expect: *in-shape
  - patch: {resource: daemonset/tuned, namespace: $(own), with: [{op: add, path: /spec/template/spec/tolerations/-, value: {key: a, operator: Exists}}]}
  - expect: *in-shape

  - name: the kernel arguments are put back before the pool notices
    delete: mc/50-nto-master
  - expect: {resource: mc/50-nto-master, matches: {spec: {kernelArguments: [nohz_full=1-3]}}, for: 10m}
  - delete: co/node-tuning
  - expect: {resource: co/node-tuning, conditions: {Available: "True", Progressing: "False"}}

  - patch: {resource: tuned/default, namespace: $(own), with: {spec: {managementState: Unmanaged}}}
  - expect: {resource: co/node-tuning, conditions: {Available: {status: "True", message: The Tuned "default" is not Managed}, Degraded: "False"}}
  - patch: *more-cpu
  - expect:
      resource: daemonset/tuned
      namespace: $(own)
      matches: {spec: {template: {spec: {containers: [{resources: {requests: {cpu: 20m}}}]}}}}
      for: 1m
  - patch: {resource: tuned/default, namespace: $(own), with: {spec: {managementState: Force, profile: null}}}
  - expect: *in-shape
  - expect: {resource: tuned/default, namespace: $(own), matches: {spec: {managementState: Force, profile: [{name: openshift}]}}}

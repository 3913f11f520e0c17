name: explore/stale-kubelet
description: A fault on the kubelets' watch of pods keeps a new pod from starting, while the scheduler sees it at once.
tags: [explore]
cluster: {topology: sno}
values:
  pod: {apiVersion: v1, kind: Pod, metadata: {name: late}, spec: {containers: [{name: main, image: web}]}}
  fault: {}
steps:
  - fault: $(fault)
  - create: $(pod)
  - expect: {resource: pod/late, conditions: {PodScheduled: "True"}, within: 5s}
  - expect: {resource: pod/late, matches: {status: {phase: Pending}}, for: 20s, within: 1s}
  - expect: {resource: pod/late, matches: {status: {phase: Running}}}
variants:
  delayed:
    values:
      fault: {type: delayWatch, component: kubelet, resource: pods, for: 30s}
  expired:
    values:
      fault: {type: expireWatch, component: kubelet, resource: pods, for: 30s}

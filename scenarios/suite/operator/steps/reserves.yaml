# With these three amounts in its kubelet annotation, the profile `small` reserves $(sum), in just that spelling.
- patch:
    resource: performanceprofile/small
    with:
      metadata:
        annotations:
          kubeletconfig.experimental: >-
            {"kubeReserved": {"memory": "$(kube)"}, "systemReserved": {"memory": "$(system)"},
            "evictionHard": {"memory.available": "$(eviction)"}}
- expect:
    resource: kubeletconfig/performance-small
    matches: {spec: {kubeletConfig: {reservedMemory: [{limits: {memory: {regex: ^$(sum)$}}}]}}}

name: operator/kubelet-annotation
description: The memory manager's reservation is the sum of what the kubelet annotation holds back, unless it names one itself.
tags: [operator]
cluster: {release: "4.16", topology: sno, day0: ../tuning/manifests/cgroup-v1.yaml}
components: [node-tuning]
steps:
  - patch: {resource: mcp/master, with: {spec: {paused: true}}}
  - apply: manifests/master-profile.yaml
  - patch: {resource: performanceprofile/small, with: {spec: {numa: {topologyPolicy: single-numa-node}}}}
  # The sums are Kubernetes' own: canonical, and in the notation of the first amount that is not zero.
  - {include: steps/reserves.yaml, values: {kube: 500Mi, system: 1.5Gi, eviction: 12Mi, sum: 2Gi}}
  - {include: steps/reserves.yaml, values: {kube: 500M, system: "1e9", eviction: 100M, sum: 1600M}}
  - {include: steps/reserves.yaml, values: {kube: 500Mi, system: 1G, eviction: 100Mi, sum: "1629145600"}}
  - {include: steps/reserves.yaml, values: {kube: "0", system: 1Gi, eviction: 1024k, sum: 1049576Ki}}
  - {include: steps/reserves.yaml, values: {kube: "0", system: "0", eviction: "0", sum: "0"}}

  - patch:
      resource: performanceprofile/small
      with: {metadata: {annotations: {kubeletconfig.experimental: '{"evictionHard": {"memory.available": "5%"}}'}}}
  - {include: steps/is-degraded.yaml, values: {reason: ComponentCreationFailed, message: '"5%" is not an amount of memory'}}
  - patch: {resource: performanceprofile/small, with: {metadata: {annotations: {kubeletconfig.experimental: "maxPods: 99"}}}}
  - {include: steps/is-degraded.yaml, values: {reason: ComponentCreationFailed, message: the annotation is not JSON}}

  - patch:
      resource: performanceprofile/small
      with:
        metadata:
          annotations:
            kubeletconfig.experimental: >-
              {"reservedMemory": [{"numaNode": 1, "limits": {"memory": "1100Mi"}}],
              "cpuManagerPolicyOptions": {"full-pcpus-only": "false"}, "evictionHard": {"nodefs.available": "20%"}}
  - expect:
      resource: kubeletconfig/performance-small
      matches:
        spec:
          kubeletConfig:
            reservedMemory: [{numaNode: 1}]
            cpuManagerPolicyOptions: {full-pcpus-only: "false"}
            evictionHard: {nodefs.available: 20%, memory.available: 100Mi}
      cel: size(object.spec.kubeletConfig.reservedMemory) == 1
  - expect: {resource: performanceprofile/small, conditions: {Available: "True"}}

name: operator/newer-webhook
description: From 4.18 the webhook judges a profile by the nodes that it selects.
tags: [operator]
cluster:
  release: "4.21"
  nodes:
    - {role: master}
    - {role: worker, labels: {example.com/x86: "", example.com/sizes: "", example.com/kinds: ""}}
    - {role: worker, labels: {example.com/sizes: ""}, hardware: {cpus: 8}}
    - {role: worker, labels: {example.com/arm: "", example.com/kinds: ""}, hardware: {architecture: arm64}}
components: [node-tuning]
steps:
  - apply: &profile
      apiVersion: performance.openshift.io/v2
      kind: PerformanceProfile
      metadata: {name: radio}
      spec: &spec {cpu: {reserved: "0", isolated: 1-3}, nodeSelector: {example.com/sizes: ""}}
    rejected: {message: has CPU capacity 8 but was expecting 4}
  - apply: {<<: *profile, spec: {<<: *spec, nodeSelector: {example.com/kinds: ""}}}
    rejected: {message: has architecture arm64 but was expecting amd64}

  - apply: {<<: *profile, spec: &x86 {<<: *spec, nodeSelector: {example.com/x86: ""}, kernelPageSize: 64k}}
    rejected: {message: spec.kernelPageSize}
  - apply: {<<: *profile, spec: {<<: *x86, kernelPageSize: 4k, hugepages: {defaultHugepagesSize: 32M}}}
    rejected: {message: compatible default huge page sizes}
  - apply: {<<: *profile, spec: {<<: *x86, kernelPageSize: 4k, hugepages: {pages: [{size: 2M, count: 1}]}}}
    rejected: {message: defaultHugepagesSize must be specified}
  - apply: {<<: *profile, spec: {<<: *x86, kernelPageSize: 4k, hardwareTuning: {isolatedCpuFreq: 2500000}}}
    rejected: {message: both isolated and reserved cpu frequency must be declared}
  - apply: {<<: *profile, spec: {<<: *x86, kernelPageSize: 4k, hardwareTuning: {isolatedCpuFreq: 1, reservedCpuFreq: 0}}}
    rejected: {message: reserved cpu frequency can not be equal to 0}

  - apply: {<<: *profile, spec: &arm {<<: *x86, nodeSelector: {example.com/arm: ""}, hugepages: {defaultHugepagesSize: 1G}}}
    rejected: {message: kernel page size 64k are}
  - apply: {<<: *profile, spec: {<<: *arm, hugepages: {defaultHugepagesSize: 512M}, realTimeKernel: {enabled: true}}}
    rejected: {message: not supported on ARM64 with a real-time kernel}
  - apply: {<<: *profile, spec: {<<: *arm, hugepages: {defaultHugepagesSize: 512M}}}
  - expect: {resource: performanceprofile/radio, matches: {spec: {kernelPageSize: 64k}}}

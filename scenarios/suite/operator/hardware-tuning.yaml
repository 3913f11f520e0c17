name: operator/hardware-tuning
description: hardwareTuning limits the frequencies of the CPUs without a reboot, and packets are steered only on request.
tags: [operator]
cluster: {release: "4.20", topology: sno, day0: manifests/master-profile.yaml}
components: [node-tuning]
values: {it: performanceprofile/small}
steps:
  - patch: {resource: $(it), with: {spec: {hardwareTuning: {isolatedCpuFreq: 2500000, reservedCpuFreq: 2800000}}}}
  - expect:
      resource: hosts/master-0
      matches:
        reboots: 0
        files:
          /sys/devices/system/cpu/cpufreq/policy0/scaling_max_freq: {contents: "2800000\n"}
          /sys/devices/system/cpu/cpufreq/policy3/scaling_max_freq: {contents: "2500000\n"}
      for: 5m
  - patch: {resource: $(it), with: {spec: {hardwareTuning: null}}}
  - expect:
      resource: hosts/master-0
      matches: {files: {/sys/devices/system/cpu/cpufreq/policy3/scaling_max_freq: {contents: "3500000\n"}}}
      cel: "!('net.core.rps_default_mask' in object.sysctls)"
  - patch: {resource: $(it), with: {metadata: {annotations: {performance.openshift.io/enable-rps: "true"}}}}
  - expect: {resource: hosts/master-0, matches: {reboots: 1, sysctls: {net.core.rps_default_mask: "00000001"}}, within: 30m}

name: operator/cgroup-mode
description: Up to 4.15 a worker's profile reboots the masters into cgroup v1. From 4.16 it touches only its own pool.
tags: [operator]
cluster: {nodes: [{role: master}, {role: worker}]}
components: [node-tuning]
steps:
  - apply: ../tuning/manifests/worker-profile.yaml
  - expect: {resource: hosts/worker-0, matches: {power: Running, isolatedCpus: 2-3, cgroupMode: $(mode)}, within: 1h}
  - settle: {}
  - expect: {resource: hosts/master-0, matches: {power: Running, cgroupMode: $(mode), reboots: $(reboots)}, for: 10m}
variants:
  "4.15": {cluster: {release: 4.15.2}, values: {mode: v1, reboots: 1}}
  "4.16": {cluster: {release: "4.16"}, values: {mode: v2, reboots: 0}}
  "4.22": {cluster: {release: "4.22"}, values: {mode: v2, reboots: 0}}

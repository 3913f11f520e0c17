name: machine-config/stock-by-release
description: An update brings the new release's stock configs and kinds, and keeps the old defaults that were pinned.
tags: [machine-config, upgrade]
cluster: {nodes: [{role: master}, {role: worker, hardware: {cpus: 64, memory: 256Gi}}]}
invariants:
  - never: {resource: mcp, conditions: {RenderDegraded: "True"}}
variants:
  installed-on-4.21:
    description: Its workers size their reservation themselves, to 10Gi and 820m.
    cluster: {release: "4.21"}
    steps:
      - expect: {resource: nodes/worker-0, matches: {status: {allocatable: {cpu: 63180m, memory: 251804Mi}}}}
  updated-to-4.21:
    cluster: {release: "4.20", day0: ../tuning/manifests/max-pods.yaml}
    values: {version: 4.21.0}
    steps:
      - expect: {resource: hosts, cel: '"psi=0" in object.kernelArguments'}
      - upgrade: $(version)
      - include: ../upgrade/steps/completes.yaml
      - expect: {resource: hosts, matches: {reboots: 1}, cel: '!("psi=0" in object.kernelArguments)'}
      - expect: {resource: hosts, matches: {files: {/etc/kubernetes/kubelet.conf: {contents: {regex: NoSwap}}}}}
      - expect: {resource: nodes/worker-0, matches: {status: {allocatable: {cpu: 63500m, memory: 261020Mi}}}}
  updated-to-4.18:
    description: A late 4.17 pins runc.
    cluster: {release: 4.17.20}
    values: {version: 4.18.0}
    steps:
      - upgrade: $(version)
      - include: ../upgrade/steps/completes.yaml
      - expect:
          resource: hosts
          matches:
            files:
              /etc/crio/crio.conf.d/00-default: {contents: {regex: crun}}
              /etc/crio/crio.conf.d/01-ctrcfg-defaultRuntime: {contents: {regex: runc}}
  updated-to-4.13:
    cluster: {release: "4.12"}
    values: {version: 4.13.0}
    steps:
      - expect: {resource: crd/imagetagmirrorsets.config.openshift.io, absent: true}
      - upgrade: $(version)
      - include: ../upgrade/steps/completes.yaml
      - apply:
          apiVersion: config.openshift.io/v1
          kind: ImageTagMirrorSet
          metadata: {name: apps}
          spec: {imageTagMirrors: [{source: example.com/apps, mirrors: [example.net/apps]}]}
      - expect: {resource: hosts, matches: {files: {/etc/containers/registries.conf: {contents: {regex: example.net}}}}, within: 30m}

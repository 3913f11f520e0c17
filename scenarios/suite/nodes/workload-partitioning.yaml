name: nodes/workload-partitioning
description: A management pod's CPUs are counted apart from those of other pods, and it runs on the reserved ones.
tags: [nodes]
cluster:
  topology: sno
  day0:
    - {apiVersion: config.openshift.io/v1, kind: Infrastructure, metadata: {name: cluster}, status: {cpuPartitioning: AllNodes}}
    - ../operator/manifests/master-profile.yaml
    - {apiVersion: v1, kind: Namespace, metadata: {name: infra, annotations: {workload.openshift.io/allowed: management}}}
    - apiVersion: machineconfiguration.openshift.io/v1
      kind: MachineConfig
      metadata: {name: 50-vip, labels: {machineconfiguration.openshift.io/role: master}}
      spec:
        config:
          ignition: {version: 3.2.0}
          storage:
            files:
              - path: /etc/kubernetes/manifests/vip.yaml
                contents:
                  source: "data:,\
                    %7B%22apiVersion%22:%22v1%22,%22kind%22:%22Pod%22,%0A\
                    %22metadata%22:%7B%22name%22:%22vip%22,%22namespace%22:%22infra%22,%0A\
                    %22annotations%22:%7B%22target.workload.openshift.io/management%22:%22%7B%7D%22%7D%7D,%0A\
                    %22spec%22:%7B%22containers%22:%5B%7B%22name%22:%22vip%22,%22image%22:%22vip%22,%0A\
                    %22resources%22:%7B%22requests%22:%7B%22cpu%22:%221%22,%22memory%22:%221Mi%22%7D%7D%7D%5D%7D%7D%0A"
components: [node-tuning]
steps:
  - apply: &pod
      apiVersion: v1
      kind: Pod
      metadata: &metadata
        name: agent
        namespace: infra
        annotations: {target.workload.openshift.io/management: '{"effect": "PreferredDuringScheduling"}'}
      spec: {containers: [{name: main, image: agent, resources: {requests: {cpu: 250m, memory: 64Mi}}}]}
  - expect:
      resource: pod/agent
      namespace: infra
      matches: {spec: {containers: [{resources: {requests: {cpu: null, management.workload.openshift.io/cores: "250"}}}]}}
  - expect: {resource: podresources/agent, namespace: infra, matches: {containers: [{cpus: "0", cpuShares: 256}]}}
  - name: the kubelet does the same to a static pod
    expect:
      resource: pod/vip-master-0
      namespace: infra
      matches: {spec: {containers: [{resources: {requests: {cpu: null, management.workload.openshift.io/cores: 1k}}}]}}
  - name: the platform's own pods are management pods
    expect: {resource: podresources, namespace: openshift-cluster-node-tuning-operator, count: 2, matches: &pinned {containers: [{cpus: "0"}]}}
  - expect: {resource: podresources, namespace: openshift-machine-config-operator, matches: *pinned}

  - name: a pod whose QoS class would change is left as it is
    apply: {<<: *pod, metadata: {<<: *metadata, name: cpu-only}, spec: {containers: [{name: main, image: agent, resources: {requests: {cpu: 250m}}}]}}
  - expect:
      resource: pod/cpu-only
      namespace: infra
      matches: {metadata: {annotations: {workload.openshift.io/warning: {regex: from Burstable to BestEffort}}}}
  - expect: {resource: podresources/cpu-only, namespace: infra, matches: {containers: [{cpus: 1-3}]}}
  - name: so is one in a namespace that has no say
    apply: {<<: *pod, metadata: {<<: *metadata, namespace: default}}
  - expect: {resource: podresources/agent, namespace: default, matches: {containers: [{cpus: 1-3}]}}
  - apply: {<<: *pod, metadata: {<<: *metadata, name: other, annotations: {target.workload.openshift.io/other: "{}"}}}
    rejected: {message: does not allow the workload type other}
  - apply: {<<: *pod, metadata: {<<: *metadata, name: other, annotations: {target.workload.openshift.io/management: '{"effect": "Always"}'}}}
    rejected: {message: effect is supported}

  - apply:
      <<: *pod
      metadata: {<<: *metadata, name: limited}
      spec: {containers: [{name: main, image: agent, resources: {requests: {cpu: 250m, memory: 64Mi}, limits: {cpu: 500m}}}]}
  - expect: {resource: podresources/limited, namespace: infra, matches: {containers: [{cpus: $(limited), cpuQuota: 50000}]}}
variants:
  before-limits: {cluster: {release: 4.15.2, quirks: {webhook-fails-closed: false, no-bootcmd-render: false}}, values: {limited: 1-3}}
  with-limits: {values: {limited: "0"}}

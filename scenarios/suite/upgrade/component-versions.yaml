name: upgrade/component-versions
description: An update brings the version of a component that its release has. It does not wait for that version's pods.
tags: [upgrade]
cluster: {release: "4.20.0", topology: sno}
components:
  - name: agent
    manifests: manifests/agent.yaml
    versions:
      - from: 4.20.5
        patches: [{resource: deployment, with: [{op: replace, path: /spec/template/spec/containers/0/image, value: "example.com/agent:2"}]}]
      - from: "4.21"
        manifests:
          - {apiVersion: v1, kind: ConfigMap, metadata: {name: successor, namespace: default}}
          - apiVersion: apps/v1
            kind: Deployment
            metadata: {name: agent, namespace: default, annotations: {release.openshift.io/delete: "true"}}
variants:
  in-turn:
    steps:
      - include: steps/reaches.yaml
        values: {version: 4.20.4}
      - expect: {resource: deployment/agent, matches: {metadata: {generation: 1}}, for: 1m}
      - include: steps/reaches.yaml
        values: {version: 4.20.6}
      - expect: {resource: pods, where: {conditions: {Ready: "True"}}, count: 1, matches: {spec: {containers: [{image: "example.com/agent:2"}]}}}
      - patch: {resource: deployment/agent, with: {metadata: {finalizers: [example.com/hold]}}}
      - include: steps/reaches.yaml
        values: {version: 4.21.0}
      - expect: {resource: configmap/successor}
      - expect:
          resource: clusterversion/version
          conditions: {Upgradeable: {reason: ResourceDeletesInProgress, message: {regex: 'deployment "default/agent"'}}}
      - patch: {resource: deployment/agent, with: {metadata: {finalizers: null}}}
      - expect: {resource: clusterversion/version, cel: "object.status.conditions.all(it, it.type != 'Upgradeable')", within: 10m}
  installed-late:
    cluster: {release: "4.20.9"}
    steps:
      - expect: {resource: pods, count: 1, matches: {spec: {containers: [{image: "example.com/agent:2"}]}}}
  new-version-is-broken:
    images: {"example.com/agent:2": {pullError: manifest unknown}}
    steps:
      - upgrade: 4.20.5
      - expect: {resource: co/machine-config, conditions: {Progressing: "True"}, within: 8m}
      - expect:
          resource: clusterversion/version
          conditions: {Failing: {status: "True", reason: {regex: ^WorkloadNot}, message: {regex: ^deployment default/agent}}}
          within: 30m

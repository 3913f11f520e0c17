name: upgrade/update-graph
description: Available updates come from the cluster's update service, through its outages and its gaps.
tags: [upgrade]
cluster: {release: "4.16.0", topology: sno}
values: {version: 4.16.7}
mocks:
  graph:
    - path: /graph
      query: {channel: stable-4.16}
      body:
        nodes:
          - {version: 4.16.0, payload: "example.com/release:4.16.0"}
          - {version: 4.16.7, payload: "example.com/release:4.16.7"}
          - {version: 4.16.9, payload: "example.com/release:4.16.9"}
        edges: [[0, 1], [1, 2]]
    - body: {nodes: [], edges: []}
steps:
  - patch: {resource: clusterversion/version, with: {spec: {upstream: "http://graph.mock/graph", channel: fast-4.99}}}
  - expect: {resource: clusterversion/version, conditions: {RetrievedUpdates: {status: "False", reason: VersionNotFound}}}
  - patch: {resource: clusterversion/version, with: {spec: {channel: stable-4.16}}}
  - expect: {resource: requests, where: {matches: {query: {channel: stable-4.16, version: 4.16.0, arch: amd64}}}}
  - expect:
      resource: clusterversion/version
      where: {conditions: {RetrievedUpdates: "True"}}
      cel: object.status.availableUpdates.map(update, update.version) == ["4.16.7"]

  - name: a version that no edge leads to
    patch: {resource: clusterversion/version, with: {spec: {desiredUpdate: {version: 4.16.9}}}}
  - expect: {resource: clusterversion/version, conditions: {Invalid: "True", Progressing: "False"}, for: 5m}
  - patch: {resource: clusterversion/version, with: {spec: {desiredUpdate: {version: $(version)}}}}
  - include: steps/completes.yaml
  - expect:
      resource: clusterversion/version
      matches: {status: {desired: {image: "example.com/release:4.16.7"}, availableUpdates: [{version: 4.16.9}]}}

  - mock: {graph: [{status: 503}]}
  - expect:
      resource: clusterversion/version
      conditions: {RetrievedUpdates: {status: "False", reason: ResponseFailed}, Failing: "False"}
      matches: {status: {availableUpdates: null}}
  - mock: {graph: [{body: <html>}]}
  - expect: {resource: clusterversion/version, conditions: {RetrievedUpdates: {status: "False", reason: ResponseInvalid}}}
  - patch: {resource: clusterversion/version, with: {spec: {upstream: "https://elsewhere.invalid/graph"}}}
  - expect: {resource: clusterversion/version, conditions: {RetrievedUpdates: {status: "False", reason: RemoteFailed}}}

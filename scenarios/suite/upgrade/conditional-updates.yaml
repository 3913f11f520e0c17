name: upgrade/conditional-updates
description: A conditional update is recommended only if none of its risks applies. One that is not can still be asked for.
tags: [upgrade]
cluster: {release: "4.20.0", topology: none}
values:
  always: &always {name: SlowDisks, message: Disks are slow., url: "https://example.com/disks", matchingRules: [{type: Always}]}
  asked: &asked
    name: OldDriver
    message: The driver hangs.
    url: https://example.com/driver
    matchingRules: [{type: Future}, {type: PromQL, promql: {promql: group(old_driver)}}]
mocks:
  graph:
    - body:
        nodes:
          - version: 4.20.0
            payload: example.com/release:0
            metadata: {url: "https://example.com/notes", io.openshift.upgrades.graph.release.channels: "stable-4.20,fast-4.20"}
          - {version: 4.20.1, payload: "example.com/release:1"}
          - {version: 4.20.2, payload: "example.com/release:2"}
          - {version: 4.20.3, payload: "example.com/release:3"}
          - {version: 4.20.4, payload: "example.com/release:4"}
        edges: [[0, 1]]
        conditionalEdges:
          - {edges: [{from: 4.20.0, to: 4.20.1}], risks: [*always]}
          - {edges: [{from: 4.20.0, to: 4.20.2}], risks: [*asked]}
          - {edges: [{from: 4.20.0, to: 4.20.3}], risks: [*asked, *always]}
          - {edges: [{from: 4.20.0, to: 4.20.4}], risks: [{name: Unreadable, matchingRules: [{type: Future}]}]}
  prometheus: [{status: 503}]
steps:
  - patch: {resource: clusterversion/version, with: {spec: {upstream: "http://graph.mock/graph"}}}
  - expect:
      resource: clusterversion/version
      cel: object.status.conditionalUpdates.map(it, it.release.version) == ["4.20.3", "4.20.2", "4.20.1"]
      matches:
        status:
          desired: {url: "https://example.com/notes", channels: [fast-4.20, stable-4.20]}
          availableUpdates: null
          conditionalUpdates:
            - release: {version: 4.20.1}
              conditions: [{type: Recommended, status: "False", reason: SlowDisks, message: Disks are slow. https://example.com/disks}]
            - {release: {version: 4.20.2}, conditions: [{status: Unknown, reason: EvaluationFailed}]}
            - {release: {version: 4.20.3}, conditions: [{status: "False", reason: MultipleReasons}]}

  - mock: {prometheus: [{query: {query: group(old_driver)}, body: {data: {result: [{value: [0, "0"]}]}}}]}
  - expect:
      resource: clusterversion/version
      matches:
        status:
          availableUpdates: [{version: 4.20.2}]
          conditionalUpdates: [{release: {version: 4.20.2}, conditions: [{status: "True", reason: NotExposedToRisks}]}]
  - name: the updates outlive their service
    mock: {graph: [{status: 503}]}
  - expect:
      resource: clusterversion/version
      conditions: {RetrievedUpdates: "False"}
      matches: {status: {availableUpdates: [{version: 4.20.2}]}}

  - patch: {resource: clusterversion/version, with: {spec: {desiredUpdate: {version: 4.20.1}}}}
  - expect: {resource: clusterversion/version, conditions: {Invalid: "True"}}
  - patch: {resource: clusterversion/version, with: {spec: {desiredUpdate: {version: null, image: "example.com/release:1"}}}}
  - expect:
      resource: clusterversion/version
      matches: {status: {history: [{version: 4.20.1, state: Completed, acceptedRisks: {regex: 'because of "SlowDisks": Update from 4.20.0 to 4.20.1 is not recommended'}}]}}

name: kopf/timer
description: A kopf operator's timer of five minutes runs on the cluster's clock.
cluster: {topology: sno}
components: [{name: timer, manifests: manifests.yaml}]
images:
  python: {program: ../python/bin/python}
values: {clock: configmap/clock}
steps:
  - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: clock, labels: {timer: "yes"}}}
variants:
  on-time:
    steps:
      - expect: {resource: $(clock), matches: {metadata: {annotations: {ticks: null}}}, for: 4m59s}
      - expect: {resource: $(clock), matches: {metadata: {annotations: {ticks: "1"}}}, within: 2s, for: 4m59s}
      - expect: {resource: $(clock), matches: {metadata: {annotations: {ticks: "2"}}}, within: 2s}
      - expect: {resource: pods, selector: app=timer, matches: {status: {containerStatuses: [{restartCount: 0}]}}, for: 1m}
  # This one has to fail. It would pass if the operator's time ran slower than the cluster's.
  never:
    invariants:
      - never: {resource: $(clock), matches: {metadata: {annotations: {ticks: "1"}}}}
    steps:
      - sleep: 20m

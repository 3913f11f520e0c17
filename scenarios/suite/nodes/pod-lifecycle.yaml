name: nodes/pod-lifecycle
description: What the kubelet does with a pod, from its init containers to its last exit.
tags: [nodes]
cluster: {topology: sno}
images:
  example.com/crashes: {crashes: 3, log: [starting]}
  example.com/deaf: {stop: 1h}
  example.com/hangs: {unhealthyAfter: 1m}
  example.com/hungry: {memory: 1Gi}
  example.com/task: {run: 20s}
steps:
  - create: {apiVersion: v1, kind: Pod, metadata: {name: app}, spec: $(spec)}
variants:
  crash-loop:
    values:
      spec: {containers: [{name: main, image: "example.com/crashes:1"}]}
    steps:
      - expect:
          resource: pod/app
          log: starting
          matches:
            status:
              containerStatuses:
                - restartCount: 2
                  state: {waiting: {reason: CrashLoopBackOff, message: {regex: ^back-off 20s restarting failed container=main}}}
                  lastState: {terminated: {exitCode: 1}}
      - expect: {resource: pod/app, conditions: {Ready: "True"}, matches: {status: {containerStatuses: [{restartCount: 3}]}}, for: 1h}
  sidecar:
    values:
      spec:
        restartPolicy: Never
        initContainers:
          - {name: proxy, image: "example.com/proxy:1", restartPolicy: Always}
          - {name: setup, image: "example.com/task:1"}
        containers: [{name: main, image: "example.com/task:1"}]
    steps:
      - expect:
          resource: pod/app
          conditions: {Initialized: {status: "False", message: "containers with incomplete status: [setup]"}}
          matches: {status: {phase: Pending, initContainerStatuses: [{name: proxy, started: true}]}}
      - expect: {resource: pod/app, conditions: {Ready: "True"}}
      - expect: {resource: pod/app, matches: {status: {phase: Succeeded, initContainerStatuses: [{name: proxy, state: {terminated: {}}}]}}}
  killed-after-grace:
    values:
      spec: {terminationGracePeriodSeconds: 5, containers: [{name: main, image: "example.com/deaf:1"}]}
    steps:
      - expect: {resource: pod/app, conditions: {Ready: "True"}}
      - patch: {resource: pod/app, with: {spec: {activeDeadlineSeconds: 1}}}
      - expect:
          resource: pod/app
          matches: {status: {phase: Failed, reason: DeadlineExceeded, containerStatuses: [{state: {terminated: {exitCode: 137}}}]}}
          within: 10s
  liveness:
    values:
      spec: {containers: [{name: main, image: "example.com/hangs:1", livenessProbe: {periodSeconds: 1, tcpSocket: {port: 80}}}]}
    steps:
      - expect: {resource: pod/app, conditions: {Ready: "True"}, matches: {status: {containerStatuses: [{restartCount: 0}]}}}
      - expect: {resource: pod/app, matches: {status: {containerStatuses: [{restartCount: 1}]}}}
  out-of-memory:
    values:
      spec: {containers: [{name: main, image: "example.com/hungry:1", resources: {limits: {memory: 512Mi}}}]}
    steps:
      - expect: {resource: pod/app, matches: {status: {containerStatuses: [{lastState: {terminated: {reason: OOMKilled}}}]}}}
  missing-references:
    values:
      spec:
        volumes: [{name: config, configMap: {name: settings}}]
        containers: [{name: main, image: "example.com/app:1", envFrom: [{secretRef: {name: token}}]}]
    steps:
      - expect: {resource: events, where: {matches: {reason: FailedMount}}, matches: {message: {regex: 'configmap "settings" not found$'}}}
      - create: {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}
      - expect: {resource: pod/app, matches: {status: {containerStatuses: [{state: {waiting: {reason: CreateContainerConfigError}}}]}}}
      - create: {apiVersion: v1, kind: Secret, metadata: {name: token}}
      - expect: {resource: pod/app, conditions: {Ready: "True"}}
  no-room:
    values:
      spec: {nodeName: master-0, containers: [{name: main, image: "example.com/app:1", resources: {requests: {cpu: "4"}}}]}
    steps:
      - expect:
          resource: pod/app
          matches:
            status:
              phase: Failed
              reason: OutOfcpu
              message: {regex: "^Pod was rejected: Node didn't have enough resource: cpu, requested: 4000, used: 0, capacity: 3500$"}
  reboot:
    values:
      spec:
        initContainers: [{name: setup, image: "example.com/setup:1"}]
        containers: [{name: main, image: "example.com/app:1"}]
    steps:
      - expect: {resource: pod/app, conditions: {Ready: "True"}}
      - reboot: master-0
      - expect:
          resource: pod/app
          conditions: {Ready: "True"}
          matches: {status: {initContainerStatuses: [{restartCount: 1}], containerStatuses: [{restartCount: 1}]}}

name: workloads/deployment
description: A Deployment rolls inside its limits, stalls on a bad image, and feeds its Service.
tags: [workloads]
cluster: {topology: sno}
images:
  example.com/web: {readyAfter: 15s}
  example.com/web:broken: {pullError: manifest unknown}
values:
  strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
steps:
  - apply:
      - apiVersion: v1
        kind: Service
        metadata: {name: web}
        spec: {selector: {app: web}, ports: [{port: 80, targetPort: http}]}
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec:
          replicas: 3
          progressDeadlineSeconds: 60
          strategy: $(strategy)
          selector: {matchLabels: {app: web}}
          template:
            metadata: {labels: {app: web}}
            spec:
              containers:
                - name: web
                  image: example.com/web:1
                  ports: [{name: http, containerPort: 8080}]
                  readinessProbe: {httpGet: {port: http}}
  - expect: {resource: endpoints/web, matches: {subsets: [{notReadyAddresses: [{}], addresses: null}]}}
  - expect: {resource: endpoints/web, matches: {subsets: [{addresses: [{}, {}, {}], ports: [{port: 8080}]}]}}
  - expect:
      resource: endpointslices
      selector: kubernetes.io/service-name=web
      matches: {endpoints: [{conditions: {ready: true}}, {conditions: {ready: true}}, {conditions: {ready: true}}]}
  - expect: {resource: deploy/web, conditions: {Available: "True", Progressing: {reason: NewReplicaSetAvailable}}}
variants:
  rolling:
    invariants:
      - always: {resource: pods, where: {matches: {metadata: {deletionTimestamp: null}}}, count: {max: 4}}
    steps:
      - patch: {resource: deploy/web, type: strategic, with: {spec: {template: {spec: {containers: [{name: web, image: "example.com/web:2"}]}}}}}
      - expect: {resource: pods, where: {conditions: {Ready: "True"}}, count: {min: 3}, for: 30s}
      - expect: {resource: pods, count: 3, matches: {spec: {containers: [{image: "example.com/web:2"}]}}}
      - name: going back takes up the first ReplicaSet again
        patch: {resource: deploy/web, type: strategic, with: {spec: {template: {spec: {containers: [{name: web, image: "example.com/web:1"}]}}}}}
      - expect:
          resource: deploy/web
          matches: {metadata: {annotations: {deployment.kubernetes.io/revision: "3"}}, status: {replicas: 3, updatedReplicas: 3}}
      - expect: {resource: replicasets, count: 2, for: 1s}
  bad-image:
    steps:
      - patch: {resource: deploy/web, type: strategic, with: {spec: {template: {spec: {containers: [{name: web, image: "example.com/web:broken"}]}}}}}
      - expect: {resource: pods, where: {matches: {status: {containerStatuses: [{state: {waiting: {reason: ImagePullBackOff}}}]}}}, count: 1}
      - expect:
          resource: deploy/web
          conditions: {Available: "True", Progressing: {status: "False", reason: ProgressDeadlineExceeded}}
          matches: {status: {availableReplicas: 3}}
  recreate:
    values:
      strategy: {type: Recreate, rollingUpdate: null}
    invariants:
      - always: {resource: pods, where: {cel: "object.status.phase in ['Pending', 'Running']"}, count: {max: 3}}
    steps:
      - patch: {resource: deploy/web, type: strategic, with: {spec: {template: {spec: {containers: [{name: web, image: "example.com/web:2"}]}}}}}
      - expect: {resource: deploy/web, conditions: {Available: "False"}}
      - expect: {resource: pods, count: 3, conditions: {Ready: "True"}, matches: {spec: {containers: [{image: "example.com/web:2"}]}}}
  disruption-budget:
    steps:
      - apply:
          apiVersion: policy/v1
          kind: PodDisruptionBudget
          metadata: {name: web}
          spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}}
      - expect: {resource: pdb/web, matches: {status: {expectedPods: 3, desiredHealthy: 2, disruptionsAllowed: 1}}}
      - patch: {resource: deploy/web, with: {spec: {replicas: 4}}}
      - expect: {resource: pdb/web, conditions: {DisruptionAllowed: {status: "False", reason: InsufficientPods}}}
      - expect: {resource: pdb/web, matches: {status: {currentHealthy: 4, disruptionsAllowed: 1}}}

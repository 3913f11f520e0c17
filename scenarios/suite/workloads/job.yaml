name: workloads/job
description: A Job counts its pods once each, and ends for the reason that its spec gives.
tags: [workloads]
cluster: {topology: sno}
images:
  example.com/fails: {exit: 3}
  example.com/slow: {run: 24h}
values:
  spec:
    template:
      spec: {restartPolicy: Never, containers: [{name: main, image: "example.com/works:1"}]}
steps:
  - create: {apiVersion: batch/v1, kind: Job, metadata: {name: batch}, spec: $(spec)}
variants:
  indexed:
    values:
      spec: {completionMode: Indexed, completions: 5, parallelism: 2, ttlSecondsAfterFinished: 10}
    invariants:
      - always: {resource: pods, where: {cel: "object.status.phase != 'Succeeded'"}, count: {max: 2}}
    steps:
      - expect: {resource: job/batch, conditions: {Complete: "True"}, matches: {status: {succeeded: 5, completedIndexes: 0-4}}}
      - expect: {resource: job/batch, absent: true}
      - expect: {resource: pods, absent: true}
  backoff-limit:
    values:
      spec: {backoffLimit: 1, template: {spec: {containers: [{name: main, image: "example.com/fails:1"}]}}}
    steps:
      - expect: {resource: job/batch, conditions: {Failed: {status: "True", reason: BackoffLimitExceeded}}, matches: {status: {failed: 2}}}
      - expect: {resource: pods, count: 2, matches: {metadata: {finalizers: null}, status: {phase: Failed}}, for: 1m}
  failure-policy:
    values:
      spec:
        podFailurePolicy: {rules: [{action: FailJob, onExitCodes: {operator: In, values: [3]}}]}
        template: {spec: {containers: [{name: main, image: "example.com/fails:1"}]}}
    steps:
      - expect: {resource: job/batch, conditions: {Failed: {status: "True", reason: PodFailurePolicy}}, matches: {status: {failed: 1}}}
  deadline:
    values:
      spec: {activeDeadlineSeconds: 10, template: {spec: {containers: [{name: main, image: "example.com/slow:1"}]}}}
    steps:
      - expect: {resource: job/batch, conditions: {Failed: {status: "True", reason: DeadlineExceeded}}, matches: {status: {failed: 1}}}
      - expect: {resource: pods, absent: true}
  suspended:
    values:
      spec: {suspend: true}
    steps:
      - expect: {resource: job/batch, conditions: {Suspended: "True"}, matches: {status: {active: null}}, for: 1m}
      - patch: {resource: job/batch, with: {spec: {suspend: false}}}
      - expect: {resource: job/batch, conditions: {Suspended: "False", Complete: "True"}, matches: {status: {succeeded: 1}}}
  limit-per-index:
    values:
      spec:
        completionMode: Indexed
        completions: 2
        parallelism: 2
        backoffLimitPerIndex: 1
        template: {spec: {containers: [{name: main, image: "example.com/fails:1"}]}}
    steps:
      - expect: {resource: job/batch, conditions: {Failed: {status: "True", reason: FailedIndexes}}, matches: {status: {failed: 4, failedIndexes: "0,1"}}}
      - expect: {resource: pods, count: 4, matches: {metadata: {finalizers: null}}}
  sleeps:
    values:
      spec: {template: {spec: {containers: [{name: main, image: "example.com/works:1", command: [sh, -c, sleep 200]}]}}}
    needs: [virtual-time]
    steps:
      - expect: {resource: job/batch, matches: {status: {active: 1}}, for: 3m}
      - expect: {resource: job/batch, conditions: {Complete: "True"}, within: 1m}
  pod-deleted:
    values:
      spec: {template: {spec: {containers: [{name: main, image: "example.com/slow:1"}]}}}
    needs: [virtual-time]
    steps:
      - expect: {resource: pods, conditions: {Ready: "True"}}
      - delete: {resource: pods, selector: job-name=batch}
      - name: it counts as a failure, so the next one waits
        expect: {resource: job/batch, matches: {status: {failed: 1, active: null}}, for: 5s}
      - expect: {resource: job/batch, matches: {status: {failed: 1, active: 1}}, within: 10s}

name: kubernetes/cron-job
description: A CronJob starts one Job for each time of its schedule, within its policy, and keeps a short history.
tags: [kubernetes]
cluster: {kubernetes: "1.34", topology: sno}
needs: [virtual-time]
images:
  example.com/fails: {exit: 1}
  example.com/slow: {run: 12m}
values:
  spec:
    schedule: "*/5 * * * *"
    jobTemplate:
      spec:
        backoffLimit: 0
        template:
          spec: {restartPolicy: Never, containers: [{name: main, image: "example.com/works:1"}]}
steps:
  - create: {apiVersion: batch/v1, kind: CronJob, metadata: {name: tick}, spec: $(spec)}
variants:
  history:
    values:
      spec: {successfulJobsHistoryLimit: 2}
    invariants:
      - always: {resource: jobs, count: {max: 3}}
    steps:
      - expect: {resource: job/tick-28928165, conditions: {Complete: "True"}}
      - expect: {resource: cronjob/tick, matches: {status: {lastScheduleTime: "2025-01-01T00:20:00Z", active: null}}, within: 20m}
      - expect: {resource: jobs, count: 2, matches: {metadata: {name: {regex: "tick-289281(75|80)"}}}, for: 4m}
  failures:
    values:
      spec: {jobTemplate: {spec: {template: {spec: {containers: [{name: main, image: "example.com/fails:1"}]}}}}}
    steps:
      - expect: {resource: job/tick-28928175, conditions: {Failed: "True"}, within: 20m}
      - expect: {resource: jobs, count: 1, for: 4m}
      - expect: {resource: cronjob/tick, matches: {status: {lastSuccessfulTime: null, active: null}}}
  time-zone:
    values:
      spec: {schedule: "0 6 * * *", timeZone: Asia/Kolkata}
    steps:
      - expect:
          resource: jobs
          matches: {metadata: {annotations: {batch.kubernetes.io/cronjob-scheduled-timestamp: "2025-01-01T06:00:00+05:30"}, creationTimestamp: "2025-01-01T00:30:00Z"}}
          within: 30m
  allow:
    values:
      spec: {jobTemplate: {spec: {template: {spec: {containers: [{name: main, image: "example.com/slow:1"}]}}}}}
    steps:
      - expect: {resource: cronjob/tick, cel: "size(object.status.active) == 3", within: 20m}
  forbid:
    values:
      spec: {concurrencyPolicy: Forbid, jobTemplate: {spec: {template: {spec: {containers: [{name: main, image: "example.com/slow:1"}]}}}}}
    invariants:
      - always: {resource: jobs, where: {matches: {status: {active: 1}}}, count: {max: 1}}
      - never: {resource: job/tick-28928170}
    steps:
      - name: the latest missed time starts when the first Job has ended
        expect: {resource: job/tick-28928175, matches: {metadata: {creationTimestamp: {regex: "T00:17"}}}, within: 20m}
  too-late:
    values:
      spec: {concurrencyPolicy: Forbid, startingDeadlineSeconds: 60, jobTemplate: {spec: {template: {spec: {containers: [{name: main, image: "example.com/slow:1"}]}}}}}
    invariants:
      - never: {resource: job/tick-28928175}
    steps:
      - expect: {resource: job/tick-28928180, matches: {metadata: {creationTimestamp: "2025-01-01T00:20:00Z"}}, within: 20m}
  replace:
    values:
      spec: {concurrencyPolicy: Replace, jobTemplate: {spec: {template: {spec: {containers: [{name: main, image: "example.com/slow:1"}]}}}}}
    invariants:
      - always: {resource: jobs, count: {max: 1}}
    steps:
      - expect: {resource: job/tick-28928175, matches: {status: {active: 1}}, within: 20m}
  suspended:
    values:
      spec: {suspend: true}
    steps:
      - expect: {resource: jobs, absent: true, for: 15m}
      - patch: {resource: cronjob/tick, with: {spec: {suspend: false}}}
      - expect: {resource: jobs, count: 1, matches: {metadata: {name: tick-28928175}}, within: 5s, for: 2m}
  rescheduled:
    values:
      spec: {schedule: "@daily"}
    steps:
      - expect: {resource: jobs, absent: true, for: 15m}
      - patch: {resource: cronjob/tick, with: {spec: {schedule: "*/10 * * * *"}}}
      - name: the time that the new schedule has missed does not run
        expect: {resource: jobs, count: 1, matches: {metadata: {name: tick-28928180}}, for: 5m}

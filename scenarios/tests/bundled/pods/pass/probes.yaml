description: Probes run in the container, on the cluster's clock. A stop is the hook, then SIGTERM, then SIGKILL.
cluster: {topology: sno}
images:
  shell: {program: sh}
steps:
  - apply:
      apiVersion: v1
      kind: Pod
      metadata: {name: probed}
      spec:
        terminationGracePeriodSeconds: 60
        containers:
          - name: main
            image: shell
            args:
              - -c
              - |
                trap 'echo "told to stop after `cat /tmp/hook`"' TERM
                touch /tmp/alive; sleep 100; touch /tmp/ready; sleep 200; rm /tmp/alive
                while :; do sleep 1; done
            readinessProbe: {exec: {command: [test, -e, /tmp/ready]}}
            livenessProbe: {exec: {command: [cat, /tmp/alive]}}
            lifecycle: {preStop: {exec: {command: [sh, -c, "echo the hook >/tmp/hook"]}}}
  - expect: {resource: pod/probed, matches: {status: {phase: Running}}, conditions: {Ready: "False"}, for: 95s}
  - expect: {resource: pod/probed, conditions: {Ready: "True"}, within: 15s, for: 3m}
  - expect: {resource: events, where: {matches: {message: {regex: "^Liveness probe failed: cat: /tmp/alive"}}}}
  - expect: {resource: pod/probed, log: ^told to stop after the hook$, within: 30s}
  - expect: {resource: pod/probed, matches: {status: {containerStatuses: [{restartCount: 0}]}}, for: 55s}
  - expect:
      resource: pod/probed
      matches: {status: {containerStatuses: [{restartCount: 1, lastState: {terminated: {exitCode: 137}}}]}}
      within: 15s

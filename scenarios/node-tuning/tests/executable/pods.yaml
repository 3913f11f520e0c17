name: executable/pods
description: As a process, the program renders from files, serves TLS, tunes a kernel through /proc/sys, and stops on a signal.
cluster: {release: "4.16", topology: sno, day0: ../../../suite/operator/manifests/master-profile.yaml}
components: [node-tuning]
images:
  node-tuning: {program: node-tuning}
values: {own: openshift-cluster-node-tuning-operator, operator: name=cluster-node-tuning-operator}
invariants:
  - always: {resource: hosts, matches: {reboots: 0, isolatedCpus: 1-3}}
steps:
  - expect:
      resource: performanceprofile/small
      conditions: {Available: "True"}
      matches: {metadata: {managedFields: [{manager: node-tuning, subresource: null}, {manager: node-tuning, subresource: status}]}}
  - expect: {resource: pods, namespace: $(own), selector: $(operator), conditions: {Ready: "True"}, for: 1s}
  - patch: {resource: performanceprofile/small, with: {spec: {cpu: {isolated: 0-3}}}}
    rejected: {code: 422, message: reserved CPUs must not also be isolated}

  - apply:
      apiVersion: tuned.openshift.io/v1
      kind: Tuned
      metadata: {name: trial, namespace: $(own)}
      spec:
        profile:
          - name: trial
            data: |
              [main]
              include=openshift-node-performance-small
              [sysctl]
              kernel.sysrq=${f:exec:echo:1}
              kernel/msgmni=<100
              kernel.shmmni=>100
              vm.typo=1
              vm/../../../outside=1
          - {name: spare, data: "[main]"}
        recommend: [{profile: trial, priority: 10, machineConfigLabels: {machineconfiguration.openshift.io/role: master}}]
  - name: a sysctl that cannot be set is reported, and the others are set
    expect:
      resource: profiles.tuned.openshift.io/master-0
      namespace: $(own)
      conditions:
        Applied: "True"
        Degraded: {status: "True", reason: TunedError, message: {regex: "^setting vm.typo=1: No such file.*leads outside the root folder"}}
  - expect:
      resource: hosts/master-0
      matches:
        sysctls: {kernel.sysrq: "1", kernel.msgmni: "100", kernel.shmmni: null}
        files: {/var/lib/ocp-tuned/profiles/spare/tuned.conf: {contents: "[main]"}}

  - include: ../../../suite/operator/steps/cannot-evaluate.yaml
    values: {data: "[variables]\nx=${f:exec:false}", why: "[variables] x: exec: false ended with exit status: 1"}
  - include: ../../../suite/operator/steps/cannot-evaluate.yaml
    values: {data: "[variables]\nx=${f:exec:sleep:60}", why: "[variables] x: exec: sleep did not end in 10s"}
  - name: the kernel's own values come back
    delete: {resource: tuned/trial, namespace: $(own)}
  - expect:
      resource: hosts/master-0
      matches:
        sysctls: {kernel.sysrq: "16", kernel.msgmni: "32000"}
        files: {/var/lib/ocp-tuned/profiles/spare/tuned.conf: null}

  - name: a copy without a certificate leads, but is not ready
    patch:
      resource: deployment/cluster-node-tuning-operator
      namespace: $(own)
      with:
        - {op: replace, path: /spec/strategy, value: {type: Recreate}}
        - {op: replace, path: /spec/template/spec/volumes/0/secret/secretName, value: missing}
  - name: on SIGTERM the old copy let go of the Lease
    expect: {resource: lease/node-tuning-operator-lock, namespace: $(own), matches: {spec: {leaseTransitions: 1}}, within: 25s}
  - expect: {resource: pods, namespace: $(own), selector: $(operator), log: "the webhook cannot answer yet: reading /etc/webhook/tls.crt: ."}
  - expect: {resource: pods, namespace: $(own), selector: $(operator), conditions: {Ready: "False"}, for: 30s}

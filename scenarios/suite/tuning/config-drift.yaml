name: tuning/config-drift
description: A file that a MachineConfig owns is changed on the node, which is Degraded until the change is undone.
tags: [tuning, machine-config]
cluster: {topology: sno}
components: [node-tuning]
values: {own: openshift-cluster-node-tuning-operator, pool: master}
steps:
  - name: the node agent writes each Tuned's profiles to the disk
    apply: &tuned
      apiVersion: tuned.openshift.io/v1
      kind: Tuned
      metadata: {name: local, namespace: $(own)}
      spec: {profile: [{name: local, data: "[main]"}]}
  - apply:
      apiVersion: machineconfiguration.openshift.io/v1
      kind: MachineConfig
      metadata: {name: 60-local-profile, labels: {machineconfiguration.openshift.io/role: master}}
      spec:
        config:
          ignition: {version: 3.2.0}
          storage: {files: [{path: /var/lib/ocp-tuned/profiles/local/tuned.conf, contents: {source: "data:,%5Bmain%5D"}}]}
  - include: steps/pool-updates.yaml
  # The operator rebooted with its node, and may have to wait for its old Lease to run out.
  - include: steps/operator-works.yaml

  - apply: {<<: *tuned, spec: {profile: [{name: local, data: "[sysctl]"}]}}
  - expect: {resource: events, where: {matches: {reason: ConfigDriftDetected}}}
  - expect:
      resource: mcp/master
      conditions: {NodeDegraded: {status: "True", message: {regex: content mismatch for file .*local/tuned.conf}}}
      for: 5m
  - expect: {resource: co/machine-config, conditions: {Degraded: {status: "True", reason: RequiredPoolsFailed}}, within: 15m}
  - expect:
      resource: clusterversion/version
      conditions: {Failing: "True", Progressing: {status: "False", message: {regex: ^Error while reconciling}}}

  - apply: *tuned
  - expect: {resource: mcp/master, conditions: {Updated: "True", Degraded: "False"}}
  - expect: {resource: clusterversion/version, conditions: {Failing: "False"}}
  - expect: {resource: hosts/master-0, matches: {reboots: 1}, for: 1m}

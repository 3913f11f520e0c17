name: machine-config/mirrors
description: Mirror sets reach registries.conf without a reboot. Sets that contradict each other change nothing.
tags: [machine-config]
cluster: {nodes: [{role: master}, {role: worker}]}
invariants:
  - always: {resource: hosts, matches: {reboots: 0}}
steps:
  - apply:
      apiVersion: config.openshift.io/v1
      kind: ImageDigestMirrorSet
      metadata: {name: apps}
      spec: {imageDigestMirrors: [{source: example.com/apps, mirrors: [one.example.com/apps]}]}
  - expect: &mirrored
      resource: hosts
      count: 2
      cel: >-
        object.files["/etc/containers/registries.conf"].contents.contains("one.example.com/apps") &&
        !object.files["/etc/containers/registries.conf"].contents.contains("two.example.com/apps")
      for: 5m
  - apply:
      apiVersion: config.openshift.io/v1
      kind: ImageTagMirrorSet
      metadata: {name: apps}
      spec:
        imageTagMirrors: [{source: example.com/apps, mirrors: [two.example.com/apps], mirrorSourcePolicy: NeverContactSource}]
  - expect: {resource: pods, namespace: openshift-machine-config-operator, where: {log: conflicting mirrorSourcePolicy}}
  - expect: *mirrored
  - delete: idms/apps
  - expect:
      resource: hosts
      count: 2
      matches: {files: {/etc/containers/registries.conf: {contents: {regex: '(?s)blocked = true.*two\.example\.com/apps.*tag-only'}}}}
      within: 30m

  - name: a mirror is no URL
    patch: {resource: itms/apps, with: {spec: {imageTagMirrors: [{source: example.com, mirrors: ["https://example.net"]}]}}}
    rejected: {code: 422}
  - patch: {resource: images.config/cluster, with: {spec: {registrySources: {blockedRegistries: [bad.example.com]}}}}
  - expect:
      resource: hosts
      count: 2
      matches: {files: {/etc/containers/policy.json: {contents: {regex: '"bad\.example\.com": \[\s*\{\s*"type": "reject"'}}}}
      within: 30m
  - patch: {resource: images.config/cluster, with: {spec: {registrySources: {allowedRegistries: [good.example.com]}}}}
    rejected: {code: 422}

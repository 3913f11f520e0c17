# For completion in an editor: kubestage schema > kubestage.schema.json
# yaml-language-server: $schema=kubestage.schema.json
name: NAME
description: Left alone, the cluster of the dump reboots no node.
cluster:
  from: DUMP
steps:
  # A change goes here, such as:
  # - apply: change.yaml
  - sleep: 30m
  - expect: {resource: hosts, matches: {reboots: 0}}

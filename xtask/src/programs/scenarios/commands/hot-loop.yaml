name: commands/hot-loop
description: Is meant to fail. A command writes one object as fast as it can.
cluster: {topology: none}
components:
  - name: restless
    command:
      - sh
      - -c
      - |
        for count in `seq 600`; do
          echo "{apiVersion: v1, kind: ConfigMap, metadata: {name: count}, data: {count: '$count'}}" | sed 's/^/---\n/'
        done | bin/kubectl apply --server-side --validate=false --filename -
        exec sleep infinity
workingDir: ..
steps:
  - expect: {resource: cm/count, for: 10m}

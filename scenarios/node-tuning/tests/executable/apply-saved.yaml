name: executable/apply-saved
description: On a machine without a saved profile `apply-saved` does nothing, and with one that it cannot read or apply it fails.
cluster: {topology: sno}
images:
  shell: {program: sh}
steps:
  - create:
      apiVersion: v1
      kind: Pod
      metadata: {name: one-shot}
      spec:
        restartPolicy: Never
        containers:
          - name: main
            image: shell
            args:
              - -c
              - |
                saved=/tmp/var/lib/ocp-tuned/profile.json
                try() { node-tuning apply-saved --root=/tmp; echo "exit $?"; }
                try
                mkdir -p $saved; try; rmdir $saved
                echo '{"config": {"tunedProfile": "missing"}}' >$saved; try
  - expect:
      resource: pod/one-shot
      log: |
        (?sx) no\ profile\ has\ been\ saved .* exit\ 0
        .* error:\ Is\ a\ directory .* exit\ 1
        .* error:\ there\ is\ no\ profile\ named\ "missing" .* exit\ 1

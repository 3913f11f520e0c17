description: A pod's program gets its arguments, environment, volumes, token and user, and sees a volume change.
cluster: {topology: sno}
images:
  shell: {program: sh}
steps:
  - apply:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {colour: red}}
      - apiVersion: v1
        kind: Pod
        metadata: {name: looker}
        spec:
          restartPolicy: Never
          securityContext: {runAsUser: 499}
          volumes:
            - {name: settings, configMap: {name: settings}}
            - {name: shared, emptyDir: {}}
          initContainers:
            - name: first
              image: shell
              args: [-c, "echo from-init >/shared/note"]
              volumeMounts: [{name: shared, mountPath: /shared}]
          containers:
            - name: main
              image: shell:v2
              command: [/replaced/by/the/program, -ec]
              args:
                - |
                  account=/var/run/secrets/kubernetes.io/serviceaccount
                  test -s $account/token && test -s $account/ca.crt
                  echo "$0 on $NODE as `id -u` in `cat $account/namespace`, API at $KUBERNETES_SERVICE_HOST"
                  echo "`cat /shared/note` `cat /etc/settings/colour` `cat /one`"
                  touch /tmp/mine; ! touch /etc/settings/more; ! touch /usr/more
                  while [ `cat /etc/settings/colour` = red ]; do sleep 5; done
                  printf "now `cat /etc/settings/colour`, but `cat /one`" >/dev/termination-log
                  exit 3
                - $$(NAME)
              env:
                - {name: NAME, value: looker}
                - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
              volumeMounts:
                - {name: settings, mountPath: /etc/settings}
                - {name: settings, mountPath: /one, subPath: colour}
                - {name: shared, mountPath: /shared}
  - expect: {resource: pod/looker, log: "^looker on master-0 as 499 in default, API at 10.0.0.1\nfrom-init red red$"}
  - patch: {resource: cm/settings, with: {data: {colour: blue}}}
  - expect:
      resource: pod/looker
      matches:
        status:
          phase: Failed
          containerStatuses: [{state: {terminated: {exitCode: 3, message: "now blue, but red"}}}]

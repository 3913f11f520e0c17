name: platform/serving-certificate
description: The service CA keeps a TLS Secret for a Service that asks for one, and leaves other Secrets alone.
tags: [platform]
cluster: {topology: none}
values: {prefix: service.beta.openshift.io}
steps:
  - apply:
      apiVersion: v1
      kind: Service
      metadata: {name: hook, annotations: {$(prefix)/serving-cert-secret-name: hook-tls}}
      spec: {ports: [{port: 443}]}
  - expect:
      resource: secret/hook-tls
      matches:
        type: kubernetes.io/tls
        metadata: {annotations: {$(prefix)/originating-service-name: hook}, ownerReferences: [{kind: Service, name: hook}]}
    save: first
  - expect:
      resource: service/hook
      matches: {metadata: {annotations: {$(prefix)/serving-cert-signed-by: openshift-service-serving-signer}}}
variants:
  alpha-annotation:
    values: {prefix: service.alpha.openshift.io}
  repaired:
    steps:
      - patch: {resource: secret/hook-tls, with: {data: {tls.crt: Zm9yZ2Vk, extra: eA==}}}
      - expect: {resource: secret/hook-tls, matches: {data: {tls.crt: "$(first.data['tls.crt'])", extra: null}}}
  renewed-when-deleted:
    steps:
      - delete: secret/hook-tls
      - expect: {resource: secret/hook-tls, cel: "object.data['tls.key'] != '$(first.data['tls.key'])'"}
  goes-with-its-service:
    steps:
      - delete: service/hook
      - expect: {resource: secret/hook-tls, absent: true}
  name-taken:
    steps:
      - apply:
          - {apiVersion: v1, kind: Secret, metadata: {name: mine}, data: {password: eA==}}
          - apiVersion: v1
            kind: Service
            metadata: {name: other, annotations: {$(prefix)/serving-cert-secret-name: mine}}
            spec: {ports: [{port: 443}]}
      - expect:
          resource: service/other
          matches:
            metadata:
              annotations:
                $(prefix)/serving-cert-generation-error: {regex: secret default/mine does not have corresponding service UID}
                $(prefix)/serving-cert-generation-error-num: "10"
          for: 1m
      - expect: {resource: secret/mine, matches: {data: {password: eA==, tls.crt: null}}, for: 1s}

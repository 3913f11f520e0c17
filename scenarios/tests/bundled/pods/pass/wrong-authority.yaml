description: A webhook in an executable is called over TLS, and must match its caBundle.
cluster: {release: "4.16", topology: sno}
components:
  - name: node-tuning
    patches:
      - resource: validatingwebhookconfiguration
        with:
          - {op: remove, path: /metadata/annotations/service.beta.openshift.io~1inject-cabundle}
          - {op: replace, path: /webhooks/0/failurePolicy, value: Fail}
images:
  node-tuning: {program: node-tuning}
steps:
  - apply:
      apiVersion: performance.openshift.io/v2
      kind: PerformanceProfile
      metadata: {name: small}
      spec: {cpu: {reserved: "0", isolated: "1-3"}, nodeSelector: {node-role.kubernetes.io/master: ""}}
    rejected: {code: 500, message: "x509: certificate signed by unknown authority"}

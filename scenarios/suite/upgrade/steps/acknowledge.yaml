- patch:
    resource: configmap/admin-acks
    namespace: openshift-config
    with: [{op: add, path: /data, value: {}}, {op: add, path: /data/$(gate), value: "true"}]

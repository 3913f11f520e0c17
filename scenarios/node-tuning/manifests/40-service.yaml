apiVersion: v1
kind: Service
metadata:
  name: performance-addon-operator-service
  namespace: openshift-cluster-node-tuning-operator
  annotations:
    service.beta.openshift.io/serving-cert-secret-name: performance-addon-operator-webhook-cert
spec:
  selector:
    name: cluster-node-tuning-operator
  ports:
    - {name: webhook, port: 443, targetPort: 4343}

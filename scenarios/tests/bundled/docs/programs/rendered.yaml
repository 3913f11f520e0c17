# The render adds this to the install, and the Deployment cannot start without it.
apiVersion: v1
kind: ConfigMap
metadata: {name: rendered, namespace: default}

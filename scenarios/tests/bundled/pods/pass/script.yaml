description: A script runs in the scenario's folder, on the cluster's clock.
cluster: {topology: none}
steps:
  - script: |
      test -s "$KUBECONFIG" && test -f script.yaml
      before=`date +%s`; sleep 1800; test $((`date +%s` - before)) -ge 1800
    within: 31m

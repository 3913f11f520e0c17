description: the script did not end within 10m
cluster: {topology: none}
steps:
  - script: sleep 601
    within: 10m

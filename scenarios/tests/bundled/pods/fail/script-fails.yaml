description: (?s)the script exited with 1.*last seen. first\n
cluster: {topology: none}
steps:
  - script: |
      echo first
      false
      echo second

# For `--with`: the executable takes the place of the linked operator and agent, in the pods of the same manifests.
images:
  node-tuning: {program: bin/node-tuning}

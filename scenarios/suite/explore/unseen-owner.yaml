name: explore/unseen-owner
description: The garbage collector deletes a dependent whose owner came and went while its watch was broken.
tags: [explore]
needs: [emulated-controllers]
cluster: {topology: none}
steps:
  - fault: {type: expireWatch, component: informers, resource: secrets, for: 1m}
  - apply: {apiVersion: v1, kind: Secret, metadata: {name: owner}}
  - expect: {resource: secret/owner}
    save: owner
  - apply:
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: dependent
        ownerReferences: [{apiVersion: v1, kind: Secret, name: owner, uid: $(owner.metadata.uid)}]
  - expect: {resource: cm/dependent, for: 5s}
  - delete: secret/owner
  - expect: {resource: cm/dependent, absent: true}

resources: [project.yaml, ../crd/bases/memcacheds.yaml, ../webhook/manifests.yaml]

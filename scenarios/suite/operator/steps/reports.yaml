# The agent of the Node `extra`, whose part the scenario plays, reports $(status).
- patch: {resource: profiles.tuned.openshift.io/extra, namespace: $(own), subresource: status, with: {status: $(status)}}

# None of the objects of the profile `small` is left, and the step before this one did not end until that was so.
- expect: {resource: mc/50-performance-small, absent: true, within: 1s}
- expect: {resource: kubeletconfig/performance-small, absent: true, within: 1s}
- expect: {resource: runtimeclass/performance-small, absent: true, within: 1s}
- expect: {resource: tuned/openshift-node-performance-small, namespace: $(own), absent: true, within: 1s}
- expect: {resource: mc/50-nto-master, absent: true}

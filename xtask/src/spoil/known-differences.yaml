# Where our answer is known to differ. Each still counts against the score.
- why: An empty list or map is quoted as null, as the server keeps no difference between empty and missing.
  matches: '^other words: .*( removed| = \{\}| = null)\n(  real .*\n)*  real 422: .*(\[\]|\{\})'
- why: An empty map in the resources of an ephemeral container or a claim counts as missing.
  matches: '^(wrongly accepted|other fields blamed): \S+ \S+ /spec/(ephemeralContainers/0/resources/\w+|resources/requests) = \{\}|^other fields blamed: \S+ update /spec/resources/requests/storage removed'
- why: A write that only adds an empty list or empty bytes does not raise the generation.
  matches: '^another object: \w+WebhookConfiguration/\S+ update .*\n  real 200: /metadata/generation = 2\n  ours 200: /metadata/generation = 1\n$'
- why: A write that only sets fields of features that are off does not raise the generation, and does not release a device.
  matches: '^another object: (ResourceSlice/\S+ update|EndpointSlice/\S+ update \S+/deprecatedTopology|ResourceClaim/\S+ status \S+/shareID)'
- why: The diff in an error may match up other lines than Go's does, and counts a volume's lines from the top of its spec.
  matches: '^other words: .*\n  real 422: .*\\n@@ -'
- why: CEL's syntax errors list other tokens as expected, or point to another column.
  matches: '^other words: .*\n  real 422: .*Syntax error'
- why: In a dry run, the real server hands out the node port after the last one that was asked for, even outside the range.
  matches: '^(another object|wrongly accepted): Service/\S+ create /spec/ports/\d+/nodePort = '
- why: A node port that is repeated in an update, or a second `None` address, is refused with other errors.
  matches: '^other fields blamed: Service/\S+ update /spec/(ports|clusterIPs)/- '
- why: A DaemonSet's template generation that is no number is refused as a bad request, also in a patch.
  matches: '^(other fields blamed|wrongly accepted): DaemonSet/\S+ (update|status) \S+template.generation'
- why: A finalizer without a domain is refused in a write to a CronJob's status too.
  matches: '^(wrongly refused|other fields blamed): CronJob/\S+ status /metadata/finalizers'
- why: In a CRD's schema, empty `definitions`, `dependencies` and `patternProperties` count as missing.
  matches: '^wrongly accepted: CustomResourceDefinition/\S+ \S+ \S+/(definitions|dependencies|patternProperties) = \{\}'
- why: A CRD with a repeated version, or with a default for an unknown type, is refused with one error fewer.
  matches: '^other fields blamed: CustomResourceDefinition/\S+ \S+ (/spec/versions/- |\S+/size/type = )'
- why: The `fieldRef` of a policy's warning is not parsed as a JSONPath.
  matches: '^wrongly accepted: ValidatingAdmissionPolicy/\S+ status \S+/fieldRef = .*\n  real 422: .*invalid JSONPath'
- why: Admin access in a namespace without the label for it is refused alone, without the claim's other errors.
  matches: '^other fields blamed: ResourceClaim/\S+ status \S+/adminAccess = true'
- why: A certificate request that is missing is quoted as an empty string, and not as null.
  matches: '^other words: CertificateSigningRequest/\S+ create /spec(/request)? (removed|= \{\}|= null)'
- why: The error for a value of the wrong type says `string` for Go's named string types, and has the keys of some maps in its path.
  matches: '^other words: \S+ create .*\n  real 400: .*(of type (\[\]|map\[)?(v\d|types)\.\w+|\.(attributes|capacity|properties|counters)\b.* of type )'
- why: A patch that cannot be decoded is quoted with its keys in another order, and without `managedFields`.
  matches: '^other words: .*\n  real 422: "patch" "Invalid value: '

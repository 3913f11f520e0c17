# Right: mirror sets and the registries of image.config at Day 0. The values were recorded from `machine-config-controller bootstrap`,
# openshift/machine-config-operator release-4.20, commit afed09939d80d86cafd38e9f733cc49ed16af092, with the default feature gates.
# The release image of the recording was in release-registry.product.example.org.
name: machine-config/recorded/registries
tags: [machine-config, recorded]
cluster: {release: '4.20'}
steps:
  - install: {}
variants:
  digest-set:
    description: 'Recorded [[registry]] tables: [{"location": "source.example.com/apps", "mirror": [{"location": "b.example.net/apps", "pull-from-mirror":
      "digest-only"}, {"location": "a.example.net/apps", "pull-from-mirror": "digest-only"}]}]'
    cluster:
      day0:
        - file: 01-apps.yaml
          objects:
            - apiVersion: config.openshift.io/v1
              kind: ImageDigestMirrorSet
              metadata: {name: apps}
              spec: {imageDigestMirrors: [{source: source.example.com/apps, mirrors: [b.example.net/apps, a.example.net/apps]}]}
    steps:
      - name: accepted
        expect: {resource: install, matches: {phase: Complete}, within: 2h}
      - expect: {resource: mcp/master, conditions: {Updated: 'True'}, within: 1h}
      - expect:
          resource: hosts/master-0
          cel: size(object.files['/etc/containers/registries.conf'].contents.split('[[registry]]')) == 2
          within: 1h
      - expect:
          resource: hosts/master-0
          cel: object.files['/etc/containers/registries.conf'].contents.split('[[registry]]').map(b, (b + ' ').split('[[registry.mirror]]')).exists(p,
            size(p) == 3 && p[0].matches(r'\blocation\s*=\s*"source\.example\.com/apps"\s') && !p[0].matches(r'\bblocked\s*=\s*true\s') && !p[0].matches(r'\binsecure\s*=\s*true\s')
            && p[1].matches(r'\blocation\s*=\s*"b\.example\.net/apps"\s') && p[1].matches(r'\bpull-from-mirror\s*=\s*"digest-only"\s') && !p[1].matches(r'\binsecure\s*=\s*true\s')
            && p[2].matches(r'\blocation\s*=\s*"a\.example\.net/apps"\s') && p[2].matches(r'\bpull-from-mirror\s*=\s*"digest-only"\s') && !p[2].matches(r'\binsecure\s*=\s*true\s'))
          within: 1h
  tag-set-never-contact:
    description: 'Recorded [[registry]] tables: [{"location": "source.example.com/tools", "blocked": true, "mirror": [{"location": "mirror.example.net/tools",
      "pull-from-mirror": "tag-only"}]}]'
    cluster:
      day0:
        - file: 01-tools.yaml
          objects:
            - apiVersion: config.openshift.io/v1
              kind: ImageTagMirrorSet
              metadata: {name: tools}
              spec: {imageTagMirrors: [{source: source.example.com/tools, mirrors: [mirror.example.net/tools], mirrorSourcePolicy: NeverContactSource}]}
    steps:
      - name: accepted
        expect: {resource: install, matches: {phase: Complete}, within: 2h}
      - expect: {resource: mcp/master, conditions: {Updated: 'True'}, within: 1h}
      - expect:
          resource: hosts/master-0
          cel: size(object.files['/etc/containers/registries.conf'].contents.split('[[registry]]')) == 2
          within: 1h
      - expect:
          resource: hosts/master-0
          cel: object.files['/etc/containers/registries.conf'].contents.split('[[registry]]').map(b, (b + ' ').split('[[registry.mirror]]')).exists(p,
            size(p) == 2 && p[0].matches(r'\blocation\s*=\s*"source\.example\.com/tools"\s') && p[0].matches(r'\bblocked\s*=\s*true\s') && !p[0].matches(r'\binsecure\s*=\s*true\s')
            && p[1].matches(r'\blocation\s*=\s*"mirror\.example\.net/tools"\s') && p[1].matches(r'\bpull-from-mirror\s*=\s*"tag-only"\s') && !p[1].matches(r'\binsecure\s*=\s*true\s'))
          within: 1h
  content-source-policy:
    description: 'Recorded [[registry]] tables: [{"location": "source.example.com/old", "mirror": [{"location": "mirror.example.net:5000/old",
      "pull-from-mirror": "digest-only"}]}]'
    cluster:
      day0:
        - file: 01-old.yaml
          objects:
            - apiVersion: operator.openshift.io/v1alpha1
              kind: ImageContentSourcePolicy
              metadata: {name: old}
              spec: {repositoryDigestMirrors: [{source: source.example.com/old, mirrors: ['mirror.example.net:5000/old']}]}
    steps:
      - name: accepted
        expect: {resource: install, matches: {phase: Complete}, within: 2h}
      - expect: {resource: mcp/master, conditions: {Updated: 'True'}, within: 1h}
      - expect:
          resource: hosts/master-0
          cel: size(object.files['/etc/containers/registries.conf'].contents.split('[[registry]]')) == 2
          within: 1h
      - expect:
          resource: hosts/master-0
          cel: object.files['/etc/containers/registries.conf'].contents.split('[[registry]]').map(b, (b + ' ').split('[[registry.mirror]]')).exists(p,
            size(p) == 2 && p[0].matches(r'\blocation\s*=\s*"source\.example\.com/old"\s') && !p[0].matches(r'\bblocked\s*=\s*true\s') && !p[0].matches(r'\binsecure\s*=\s*true\s')
            && p[1].matches(r'\blocation\s*=\s*"mirror\.example\.net:5000/old"\s') && p[1].matches(r'\bpull-from-mirror\s*=\s*"digest-only"\s')
            && !p[1].matches(r'\binsecure\s*=\s*true\s'))
          within: 1h
  sets-with-one-source:
    description: 'Recorded [[registry]] tables: [{"location": "source.example.com/x", "mirror": [{"location": "m2.example.net/x", "pull-from-mirror":
      "digest-only"}, {"location": "m1.example.net/x", "pull-from-mirror": "digest-only"}, {"location": "m3.example.net/x", "pull-from-mirror":
      "tag-only"}]}]'
    cluster:
      day0:
        - file: 01-one.yaml
          objects:
            - apiVersion: config.openshift.io/v1
              kind: ImageDigestMirrorSet
              metadata: {name: one}
              spec: {imageDigestMirrors: [{source: source.example.com/x, mirrors: [m1.example.net/x]}]}
        - file: 02-two.yaml
          objects:
            - apiVersion: config.openshift.io/v1
              kind: ImageDigestMirrorSet
              metadata: {name: two}
              spec: {imageDigestMirrors: [{source: source.example.com/x, mirrors: [m2.example.net/x, m1.example.net/x]}]}
        - file: 03-three.yaml
          objects:
            - apiVersion: config.openshift.io/v1
              kind: ImageTagMirrorSet
              metadata: {name: three}
              spec: {imageTagMirrors: [{source: source.example.com/x, mirrors: [m3.example.net/x]}]}
    steps:
      - name: accepted
        expect: {resource: install, matches: {phase: Complete}, within: 2h}
      - expect: {resource: mcp/master, conditions: {Updated: 'True'}, within: 1h}
      - expect:
          resource: hosts/master-0
          cel: size(object.files['/etc/containers/registries.conf'].contents.split('[[registry]]')) == 2
          within: 1h
      - expect:
          resource: hosts/master-0
          cel: object.files['/etc/containers/registries.conf'].contents.split('[[registry]]').map(b, (b + ' ').split('[[registry.mirror]]')).exists(p,
            size(p) == 4 && p[0].matches(r'\blocation\s*=\s*"source\.example\.com/x"\s') && !p[0].matches(r'\bblocked\s*=\s*true\s') && !p[0].matches(r'\binsecure\s*=\s*true\s')
            && p[1].matches(r'\blocation\s*=\s*"m2\.example\.net/x"\s') && p[1].matches(r'\bpull-from-mirror\s*=\s*"digest-only"\s') && !p[1].matches(r'\binsecure\s*=\s*true\s')
            && p[2].matches(r'\blocation\s*=\s*"m1\.example\.net/x"\s') && p[2].matches(r'\bpull-from-mirror\s*=\s*"digest-only"\s') && !p[2].matches(r'\binsecure\s*=\s*true\s')
            && p[3].matches(r'\blocation\s*=\s*"m3\.example\.net/x"\s') && p[3].matches(r'\bpull-from-mirror\s*=\s*"tag-only"\s') && !p[3].matches(r'\binsecure\s*=\s*true\s'))
          within: 1h
  two-policies-for-one-source:
    description: 'Refused: could not update registries config with new changes: conflicting mirrorSourcePolicy is set for the same source "source.example.com/x"
      in imagedigestmirrorsets, imagetagmirrorsets, or imagecontentsourcepolicies'
    cluster:
      day0:
        - file: 01-one.yaml
          objects:
            - apiVersion: config.openshift.io/v1
              kind: ImageDigestMirrorSet
              metadata: {name: one}
              spec: {imageDigestMirrors: [{source: source.example.com/x, mirrors: [m1.example.net/x], mirrorSourcePolicy: NeverContactSource}]}
        - file: 02-two.yaml
          objects:
            - apiVersion: config.openshift.io/v1
              kind: ImageDigestMirrorSet
              metadata: {name: two}
              spec: {imageDigestMirrors: [{source: source.example.com/x, mirrors: [m2.example.net/x], mirrorSourcePolicy: AllowContactingSource}]}
    steps:
      - name: refused
        expect: {resource: install, matches: {phase: Failed, bootstrapComplete: false}, within: 10m}
      - name: reason
        expect: {resource: install, matches: {message: {regex: conflicting mirrorSourcePolicy}}}
  insecure-and-blocked:
    description: 'Recorded [[registry]] tables: [{"location": "bad.example.com", "blocked": true}, {"location": "lab.example.com:5000", "insecure":
      true}]'
    cluster:
      day0:
        - file: 01-cluster.yaml
          objects:
            - apiVersion: config.openshift.io/v1
              kind: Image
              metadata: {name: cluster}
              spec: {registrySources: {insecureRegistries: ['lab.example.com:5000'], blockedRegistries: [bad.example.com]}}
    steps:
      - name: accepted
        expect: {resource: install, matches: {phase: Complete}, within: 2h}
      - expect: {resource: mcp/master, conditions: {Updated: 'True'}, within: 1h}
      - expect:
          resource: hosts/master-0
          cel: object.files['/etc/containers/policy.json'].contents.matches(r'(?m)"default":\s*\[\s*\{\s*"type":\s*"insecureAcceptAnything"')
          within: 1h
      - expect:
          resource: hosts/master-0
          cel: object.files['/etc/containers/policy.json'].contents.matches(r'(?m)"bad\.example\.com":\s*\[\s*\{\s*"type":\s*"reject"')
          within: 1h
      - expect:
          resource: hosts/master-0
          cel: size(object.files['/etc/containers/registries.conf'].contents.split('[[registry]]')) == 3
          within: 1h
      - expect:
          resource: hosts/master-0
          cel: object.files['/etc/containers/registries.conf'].contents.split('[[registry]]').map(b, (b + ' ').split('[[registry.mirror]]')).exists(p,
            size(p) == 1 && p[0].matches(r'\blocation\s*=\s*"bad\.example\.com"\s') && p[0].matches(r'\bblocked\s*=\s*true\s') && !p[0].matches(r'\binsecure\s*=\s*true\s'))
          within: 1h
      - expect:
          resource: hosts/master-0
          cel: object.files['/etc/containers/registries.conf'].contents.split('[[registry]]').map(b, (b + ' ').split('[[registry.mirror]]')).exists(p,
            size(p) == 1 && p[0].matches(r'\blocation\s*=\s*"lab\.example\.com:5000"\s') && !p[0].matches(r'\bblocked\s*=\s*true\s') && p[0].matches(r'\binsecure\s*=\s*true\s'))
          within: 1h
  allowed-and-search:
    cluster:
      day0:
        - file: 01-cluster.yaml
          objects:
            - apiVersion: config.openshift.io/v1
              kind: Image
              metadata: {name: cluster}
              spec: {registrySources: {allowedRegistries: [good.example.com, release-registry.product.example.org], containerRuntimeSearchRegistries: [
                    good.example.com]}}
    steps:
      - name: accepted
        expect: {resource: install, matches: {phase: Complete}, within: 2h}
      - expect: {resource: mcp/master, conditions: {Updated: 'True'}, within: 1h}
      - expect:
          resource: hosts/master-0
          cel: object.files['/etc/containers/policy.json'].contents.matches(r'(?m)"default":\s*\[\s*\{\s*"type":\s*"reject"')
          within: 1h
      - expect:
          resource: hosts/master-0
          cel: object.files['/etc/containers/policy.json'].contents.matches(r'(?m)"good\.example\.com":\s*\[\s*\{\s*"type":\s*"insecureAcceptAnything"')
          within: 1h
      - expect:
          resource: hosts/master-0
          cel: object.files['/etc/containers/policy.json'].contents.matches(r'(?m)"release-registry\.product\.example\.org":\s*\[\s*\{\s*"type":\s*"insecureAcceptAnything"')
          within: 1h
      - expect:
          resource: hosts/master-0
          cel: object.files['/etc/containers/registries.conf.d/01-image-searchRegistries.conf'].contents.matches(r'(?m)\bunqualified-search-registries\s*=\s*\["good\.example\.com"\]\s')
          within: 1h
  allowed-and-blocked:
    description: 'Refused: could not update policy json with new changes: invalid images config: only one of AllowedRegistries or BlockedRegistries
      may be specified'
    cluster:
      day0:
        - file: 01-cluster.yaml
          objects:
            - apiVersion: config.openshift.io/v1
              kind: Image
              metadata: {name: cluster}
              spec: {registrySources: {allowedRegistries: [good.example.com], blockedRegistries: [bad.example.com]}}
    steps:
      - name: refused
        expect: {resource: install, matches: {phase: Failed, bootstrapComplete: false}, within: 10m}
      - name: reason
        expect: {resource: install, matches: {message: {regex: only one of AllowedRegistries or BlockedRegistries}}}

//! Folders with a kustomization. The expected values are those of `kubectl kustomize` 1.34.

use libtest_mimic::Trial;

use crate::{
    support::{Folder, scenario},
    trials,
};

const DEPLOYMENT: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      serviceAccountName: web
      containers:
        - {name: web, image: 'web:1', envFrom: [{configMapRef: {name: settings}}]}
        - {name: helper, image: helper}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: web}
---
apiVersion: v1
kind: Namespace
metadata: {name: any}
";
const BASE: &str = "
resources: [web.yaml]
configMapGenerator: [{name: settings, literals: [colour=red, size=1]}]
";
const OVERLAY: &str = "
resources: [../base]
namespace: shop
namePrefix: eu-
labels: [{pairs: {region: eu}, includeSelectors: true}]
images: [{name: web, newTag: '2'}]
replicas: [{name: web, count: 3}]
configMapGenerator: [{name: settings, behavior: merge, literals: [size=2]}]
patches:
  - patch: '{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {template: {spec: {containers: [{name: helper, args: [x]}]}}}}'
  - {target: {kind: Deployment}, patch: '- {op: add, path: /spec/minReadySeconds, value: 5}'}
replacements:
  - source: {kind: ConfigMap, fieldPath: data.colour}
    targets: [{select: {kind: Deployment}, fieldPaths: [metadata.annotations.colour], options: {create: true}}]
";
const EXPECTS: &str = "
steps:
  - apply: overlay
  - expect: {resource: cm/eu-settings-hdg9fhttf7, namespace: shop, matches: {data: {colour: red, size: '2'}}}
  - expect:
      resource: deployment/eu-web
      namespace: shop
      matches:
        metadata: {annotations: {colour: red}}
        spec:
          replicas: 3
          minReadySeconds: 5
          selector: {matchLabels: {app: web, region: eu}}
          template:
            spec:
              serviceAccountName: eu-web
              containers:
                - {image: 'web:2', envFrom: [{configMapRef: {name: eu-settings-hdg9fhttf7}}]}
                - {image: helper, args: [x]}
";

pub fn tests() -> Vec<Trial> {
    trials![
        an_overlay_changes_its_base,
        what_cannot_be_built_is_refused_at_its_place
    ]
}

fn with_overlay(overlay: &str) -> Folder {
    let base = scenario(EXPECTS)
        .with("base/web.yaml", DEPLOYMENT)
        .with("base/kustomization.yaml", BASE);
    base.with("overlay/kustomization.yaml", overlay)
}

fn an_overlay_changes_its_base() {
    with_overlay(OVERLAY).run("run s.yaml").exits(0);
}

fn what_cannot_be_built_is_refused_at_its_place() {
    for (overlay, cause) in [
        (
            "resources: [../base]\nnamesapce: a",
            "did you mean `namespace`?",
        ),
        (
            "resources:\n- https://example.com/base",
            "a remote resource needs kustomize itself",
        ),
        (
            "resources: [../base]\nhelmCharts: [{name: a}]",
            "kubectl kustomize overlay > manifests.yaml",
        ),
        (
            "resources:\n- missing.yaml",
            "cannot read overlay/missing.yaml",
        ),
        ("resources: [../base,\n ../base]", "is given twice"),
        (
            "resources: [../base]\npatches: [{patch: '{kind: Job, metadata: {name: a}}'}]",
            "no resource has the kind",
        ),
    ] {
        with_overlay(overlay)
            .run("check s.yaml")
            .exits(2)
            .says(cause)
            .says("overlay/kustomization.yaml:2:");
    }
    with_overlay("resources: [.]")
        .run("check s.yaml")
        .exits(2)
        .says("among its own resources");
}

//! Adjusts a dump's pods for what OpenShift does beyond Kubernetes.
//!
//! The platform's pods that have fakes get those as their programs. Guard pods come back after a
//! drain, serving certificates are left to the service CA, and Pod Security is lifted where the
//! real cluster relies on security context constraints.

use std::collections::BTreeSet;

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::core::v1::{Namespace, Node, Pod, PodSpec, Secret, Service};
use kubestage_kubernetes::machinery::meta::Meta;
use kubestage_kubernetes::machinery::{Key, Optional};
use kubestage_kubernetes::pod::PodExt;
use kubestage_kubernetes::restore::{
    Alias, KeptPod, Objects, Remarks, Restored, STAND_IN, role_of,
};

use crate::openshift::{mco, multus};
use crate::{Release, Role};

const ENFORCE: &str = "pod-security.kubernetes.io/enforce";
const SERVING_SECRET: &str = ".openshift.io/serving-cert-secret-name";

/// A workload of the platform that has a fake.
pub(in crate::openshift) struct Faked {
    pub workload: Key,
    pub container: &'static str,
    /// The image of the fake.
    pub image: String,
}

/// Lets the fakes run in the dump's pods of the programs that they stand for. Where the dump lacks
/// such a workload, the CVO or the operator creates it.
pub(super) fn alias_operators(objects: &Objects, restored: &mut Restored, release: &Release) {
    let pods = objects.list::<Pod>();
    for Faked {
        workload,
        container,
        image,
    } in mco::faked(release).into_iter().chain([multus::faked()])
    {
        let of_deployment = objects
            .get::<Deployment>(&workload)
            .and_then(|it| it.spec.given()?.template.spec.clone());
        let of_daemon_set = objects
            .get::<DaemonSet>(&workload)
            .and_then(|it| it.spec.given()?.template.spec.clone());
        let Some(template) = of_deployment.or(of_daemon_set) else {
            continue;
        };
        let neighbours = pods
            .iter()
            .filter(|pod| pod.namespace_str() == workload.namespace());
        let specs = neighbours.map(PodExt::pod_spec).chain([&template]);
        let containers = specs
            .flat_map(|spec: &PodSpec| &spec.containers)
            .filter(|its| its.name == container);
        // The dump of an emulated cluster has the fakes' own images, which name their releases.
        let repository = image
            .rsplit_once(':')
            .map_or("", |(repository, _)| repository);
        let real_images = containers
            .filter_map(|its| its.image.clone())
            .filter(|its| !its.starts_with(repository));
        for real in real_images.collect::<BTreeSet<_>>() {
            restored.aliases.push(Alias {
                container: container.to_owned(),
                image: real,
                stands_for: image.clone(),
            });
        }
    }
}

/// Makes guard pods come back when their master is uncordoned.
///
/// From 4.10, the operators of etcd and of the control plane keep a guard pod on each master that
/// is not cordoned, under a disruption budget. The pods have no owner that would recreate them. See
/// `openshift/library-go/pkg/operator/staticpod/controller/guard/guard_controller.go`.
pub(super) fn keep_guards(objects: &Objects, restored: &mut Restored, remarks: &mut Remarks) {
    let mut masters = objects.list::<Node>();
    masters.retain(|node| role_of(node) == Role::Master);
    let mut namespaces = BTreeSet::new();
    for guard in objects.list::<Pod>().into_iter().filter(is_guard) {
        // A master that is being drained has no guard pod in the dump, so make one from this pod.
        if let Some(stem) = guard
            .node_name()
            .and_then(|node| guard.name_str().strip_suffix(node))
        {
            for master in masters.iter().map(Meta::name_str) {
                let mut pod = guard.clone();
                pod.metadata.name = Some(format!("{stem}{master}"));
                pod.spec.get_or_insert_default().node_name = Some(master.to_owned());
                restored.kept_pods.entry(pod.key()).or_insert(KeptPod {
                    pod,
                    is_pinned: true,
                });
            }
        }
        namespaces.insert(guard.namespace_str().to_owned());
        restored.kept_pods.insert(
            guard.key(),
            KeptPod {
                pod: guard,
                is_pinned: true,
            },
        );
    }
    remarks.assume(
        "guard pods are ready as soon as their master is uncordoned",
        namespaces,
    );
}

fn is_guard(pod: &Pod) -> bool {
    pod.namespace_str().starts_with("openshift-") && pod.label("app") == Some("guard")
}

/// Removes the stand-ins for Secrets that the service CA makes, because it does not fill a Secret
/// that is not its own.
pub(super) fn leave_certificates_to_the_service_ca(objects: &mut Objects) {
    for service in objects.list::<Service>() {
        let annotations = service.metadata.annotations.iter().flatten();
        for (_, name) in annotations.filter(|(key, _)| key.ends_with(SERVING_SECRET)) {
            let key = Key::new(service.namespace_str(), name);
            if objects
                .get::<Secret>(&key)
                .is_some_and(|secret| secret.annotation(STAND_IN).is_some())
            {
                objects.raw_mut::<Secret>().remove(&key);
            }
        }
    }
}

/// Stops enforcing Pod Security where pods rely on a security context constraint.
///
/// On OpenShift the constraint fills in the fields that Pod Security demands. There are no
/// constraints here, so a template that is fine on the real cluster would be refused.
pub(super) fn lift_pod_security(objects: &mut Objects, remarks: &mut Remarks) {
    let pods = objects.list::<Pod>();
    let constrained = pods
        .iter()
        .filter(|pod| pod.annotation("openshift.io/scc").is_some());
    let mut lifted = Vec::new();
    for key in constrained
        .map(|pod| Key::cluster(pod.namespace_str()))
        .collect::<BTreeSet<_>>()
    {
        let Some(namespace) = objects.raw_mut::<Namespace>().get_mut(&key) else {
            continue;
        };
        let level = namespace
            .pointer_mut("/metadata/labels")
            .and_then(|labels| labels.get_mut(ENFORCE));
        if let Some(level) = level.filter(|level| **level != "privileged") {
            *level = "privileged".into();
            lifted.push(key);
        }
    }
    remarks.assume(
        "Pod Security is not enforced where security context constraints complete the pods",
        lifted,
    );
}

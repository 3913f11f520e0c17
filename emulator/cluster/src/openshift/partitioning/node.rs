//! Workload partitioning on a node: the parts of the kubelet and of CRI-O.
//!
//! If a file on the disk turns it on, the kubelet offers the management resource and rewrites
//! static pods as admission rewrites others. CRI-O puts an annotated pod's containers on the CPUs
//! that its own configuration gives to the workload.
//!
//! Upstream: `k8s.io/kubernetes/pkg/kubelet/managed/managed.go` in OpenShift's fork, and the table
//! `crio.runtime.workloads` of crio.conf(5).

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kubestage_kubernetes::distribution::Pinning;
use kubestage_kubernetes::host::Machine;
use kubestage_kubernetes::pod::resources::Qos;
use kubestage_kubernetes::pod::{self, PodExt};
use kubestage_openshift::CpuSet;

use super::{
    MANAGEMENT_CORES, TARGET, WARNING, WEIGHT, Weight, move_cpus, strip_annotations, targets,
};
use crate::Release;
use crate::release::Fact;

/// The kubelet takes part if this file exists.
const KUBELET_SWITCH: &str = "/etc/kubernetes/openshift-workload-pinning";
const CRIO_DROPINS: &str = "/etc/crio/crio.conf.d";

/// The resource that the machine's kubelet offers for management pods, if it does.
pub(in crate::openshift) fn resource(machine: &Machine) -> Option<&'static str> {
    machine.file(KUBELET_SWITCH).map(|_| MANAGEMENT_CORES)
}

/// Why the kubelet does not run a static pod that asks for partitioning.
#[derive(Debug, thiserror::Error)]
#[error("managed container {container} does not have {resource} requests")]
pub(in crate::openshift) struct MissingRequest {
    container: String,
    resource: &'static str,
}

/// Moves a static pod's CPU requests to its workload's resource, if the pod asks for that and the
/// kubelet takes part.
pub(in crate::openshift) fn adjust_static_pod(
    machine: &Machine,
    pod: &mut Pod,
    release: &Release,
) -> Result<(), MissingRequest> {
    let Some((workload, _)) = targets(pod).pop() else {
        return Ok(());
    };
    if resource(machine).is_none() {
        return Ok(());
    }
    if Qos::of(pod.pod_spec()) == Qos::Guaranteed {
        strip_annotations(pod);
        let why = "skipping pod CPUs requests modifications because it has guaranteed QoS class";
        pod.annotations_mut().insert(WARNING.into(), why.into());
        return Ok(());
    }
    for (_, container) in pod::containers(pod.pod_spec()) {
        let requests = container
            .resources
            .as_ref()
            .and_then(|resources| resources.requests.as_ref());
        for resource in ["cpu", "memory"] {
            if requests.is_none_or(|requests| !requests.contains_key(resource)) {
                return Err(MissingRequest {
                    container: container.name.clone(),
                    resource,
                });
            }
        }
    }
    move_cpus(pod, &workload, release.is(Fact::PARTITIONS_CPU_LIMITS));
    Ok(())
}

/// The CPUs and the weight that CRI-O gives to a container of a workload.
pub(in crate::openshift) fn pinning(machine: &Machine, pod: &Pod, container: &str) -> Pinning {
    let Some(workload) = pod
        .annotations()
        .keys()
        .find_map(|key| key.strip_prefix(TARGET))
    else {
        return Pinning::default();
    };
    // The last file with the workload counts.
    let files = machine.files_under(CRIO_DROPINS);
    let Some(cpus) = files
        .iter()
        .rev()
        .find_map(|(_, file)| cpuset(&file.text(), workload))
    else {
        return Pinning::default();
    };
    // The admission plugin writes this annotation. A container without a readable one has no
    // weight.
    let weight = pod.annotations().get(&format!("{WEIGHT}{container}"));
    let weight: Weight = weight
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default();
    let cpus = cpus.intersection(&machine.system().online);
    Pinning {
        cpus: (!cpus.is_empty()).then_some(cpus),
        cpu_shares: weight.cpushares,
        cpu_limit: weight.cpulimit,
    }
}

/// The CPUs that one of CRI-O's files gives to a workload, if the file has that workload. An empty
/// set means any CPU.
fn cpuset(text: &str, workload: &str) -> Option<CpuSet> {
    let config: toml::Table = toml::from_str(text).ok()?;
    let own = config
        .get("crio")?
        .get("runtime")?
        .get("workloads")?
        .get(workload)?;
    let list = own
        .get("resources")
        .and_then(|resources| resources.get("cpuset")?.as_str());
    Some(list.and_then(|list| list.parse().ok()).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_workloads_cpus_are_read_from_an_inline_table_or_from_one_of_their_own() {
        let read = |text: &str| super::cpuset(text, "management").map(|cpus| cpus.to_string());
        let table = "[crio.runtime.workloads.management]\n";
        let inline = format!("{table}resources = {{ \"cpushares\" = 0, \"cpuset\" = \"0-1,4\" }}");
        let own = format!("{table}[crio.runtime.workloads.management.resources]\ncpuset = \"2\"");
        let none = format!("{table}[crio.runtime]\ninfra_ctr_cpuset = \"3\"");
        assert_eq!(
            [&inline, &own, &none].map(|text| read(text).unwrap()),
            ["0-1,4", "2", ""]
        );
        assert_eq!(read("[crio.runtime]\ninfra_ctr_cpuset = \"3\""), None);
    }
}

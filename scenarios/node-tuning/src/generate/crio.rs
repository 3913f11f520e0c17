//! CRI-O's settings for a profile.
//!
//! They keep the pods' infrastructure containers on the reserved CPUs, and define the runtime
//! handler `high-performance`. That handler lets a pod's annotations turn off load balancing, CPU
//! quotas and interrupts on its CPUs.
//!
//! Upstream:
//! `openshift/cluster-node-tuning-operator/assets/performanceprofile/configs/99-runtimes.conf`.

use serde_json::json;

use super::{ClusterState, Error, HANDLER, Plan, setting};
use crate::release::Fact;

/// The text of `99-runtimes.conf`.
pub(super) fn runtimes(plan: &Plan, cluster: &ClusterState) -> Result<String, Error> {
    let release = plan.release;
    let mut lines = vec![
        "[crio.runtime]".to_owned(),
        format!("infra_ctr_cpuset = \"{}\"", plan.profile.spec.cpu.reserved),
    ];
    let mut abilities = vec![
        "cpu-load-balancing",
        "cpu-quota",
        "irq-load-balancing",
        "cpu-c-states",
        "cpu-freq-governor",
    ];
    if let Some(cpus) = &plan.shared {
        lines.push(format!("shared_cpuset = \"{cpus}\""));
        abilities.push("cpu-shared");
    }
    if release.is(Fact::INJECTS_GOMAXPROCS) {
        lines.push("min_injected_gomaxprocs = 4".into());
    }

    lines.push(format!("\n[crio.runtime.runtimes.{HANDLER}]"));
    if release.is(Fact::INHERITS_RUNTIME) {
        lines.push("inherit_default_runtime = true".into());
    } else {
        let runtime = cluster.runtime()?;
        lines.push(format!("runtime_path = \"/usr/bin/{runtime}\""));
        lines.push("runtime_type = \"oci\"".into());
        lines.push(format!("runtime_root = \"/run/{runtime}\""));
    }
    if release.is(Fact::PINS_EXEC) {
        if setting(plan.profile, "exec-cpu-affinity") != Some("disable") {
            lines.push("exec_cpu_affinity = \"first\"".into());
        }
        lines.push(r#"default_annotations = {"run.oci.systemd.subgroup" = ""}"#.into());
    }
    let annotations: Vec<_> = abilities
        .iter()
        .map(|ability| format!("{ability}.crio.io"))
        .collect();
    lines.push(format!("allowed_annotations = {}\n", json!(annotations)));
    Ok(lines.join("\n"))
}

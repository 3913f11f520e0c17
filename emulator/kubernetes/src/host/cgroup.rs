//! The tree of the kernel's cpuset controller, and where the container runtime puts containers in
//! it.
//!
//! On cgroup v1, the kernel refuses a group any CPU that its parent lacks. On v2 it accepts the
//! write, and the group gets those of the CPUs that its parent has. That difference decides whether
//! a container can start on a machine whose system groups are held to a few CPUs.

use std::collections::BTreeMap;

use kubestage_node_types::CpuSet;

use super::CgroupMode;

/// Why the kernel refuses a write to `cpuset.cpus`, in the words of its errno.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("permission denied")]
    OutsideParent,
    #[error("device or resource busy")]
    BelowChild,
    #[error("no space left on device")]
    EmptyWithTasks,
}

/// The runtime cannot give a container's group its CPUs. The words are runc's.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("failed to write \"{cpus}\": write /sys/fs/cgroup/cpuset{path}/cpuset.cpus: {refusal}")]
pub struct PlacementError {
    cpus: CpuSet,
    path: String,
    refusal: Refusal,
}

/// The system's own cpusets, by path. Those of containers are not kept. The root is `/`. A group
/// that is not listed has its parent's CPUs.
#[derive(Clone, Debug)]
pub struct Cpusets {
    pub mode: CgroupMode,
    pub groups: BTreeMap<String, CpuSet>,
    /// The group that PID 1 is in.
    pub init: String,
}

impl Cpusets {
    pub fn new(mode: CgroupMode, online: &CpuSet) -> Self {
        Self {
            mode,
            groups: BTreeMap::from([("/".to_owned(), online.clone())]),
            init: "/".to_owned(),
        }
    }

    /// Writes `cpuset.cpus` of a group, which is made if it is missing.
    pub fn write(&mut self, path: &str, cpus: &CpuSet) -> Result<(), Refusal> {
        let effective = self.effective_cpus(path, cpus)?;
        self.groups.insert(path.to_owned(), effective);
        Ok(())
    }

    /// Makes a container's group at `scope`, and gives its path and the CPUs it gets. A runtime
    /// that `nests` builds cgroup v1 paths beneath the group of PID 1.
    pub fn place(
        &self,
        scope: &str,
        cpus: Option<&CpuSet>,
        nests: bool,
    ) -> Result<(String, CpuSet), PlacementError> {
        let base = if nests && self.mode == CgroupMode::V1 {
            self.init.trim_end_matches('/')
        } else {
            ""
        };
        let path = format!("{base}/{scope}");
        let Some(cpus) = cpus else {
            return Ok((path.clone(), self.inherited(&path).clone()));
        };
        match self.effective_cpus(&path, cpus) {
            Ok(effective) => Ok((path, effective)),
            Err(refusal) => Err(PlacementError {
                cpus: cpus.clone(),
                path,
                refusal,
            }),
        }
    }

    /// The CPUs of the nearest listed group above `path`.
    fn inherited(&self, path: &str) -> &CpuSet {
        let mut ancestors = path.rmatch_indices('/').map(|(end, _)| &path[..end]);
        ancestors
            .find_map(|ancestor| self.groups.get(ancestor))
            .unwrap_or(&self.groups["/"])
    }

    /// The CPUs that the group at `path` gets if `cpus` is written to it.
    fn effective_cpus(&self, path: &str, cpus: &CpuSet) -> Result<CpuSet, Refusal> {
        let allowed = self.inherited(path);
        if self.mode == CgroupMode::V2 {
            let clipped = cpus.intersection(allowed);
            return Ok(if clipped.is_empty() {
                allowed.clone()
            } else {
                clipped
            });
        }
        let mut descendants = self.groups.iter().filter(|(other, _)| {
            other
                .strip_prefix(path)
                .is_some_and(|rest| rest.starts_with('/'))
        });
        if descendants.any(|(_, theirs)| !theirs.is_subset(cpus)) {
            Err(Refusal::BelowChild)
        } else if !cpus.is_subset(allowed) {
            Err(Refusal::OutsideParent)
        } else if cpus.is_empty() && self.init == path {
            Err(Refusal::EmptyWithTasks)
        } else {
            Ok(cpus.clone())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(text: &str) -> CpuSet {
        text.parse().unwrap()
    }

    fn tuned(mode: CgroupMode) -> Cpusets {
        let mut tree = Cpusets::new(mode, &set("0-3"));
        tree.write("/system.slice", &set("0-1,3")).unwrap();
        tree.init = "/system.slice".into();
        tree
    }

    #[test]
    fn v1_keeps_each_group_inside_its_parent() {
        let mut tree = tuned(CgroupMode::V1);
        assert_eq!(
            tree.write("/system.slice/a/b", &set("2")),
            Err(Refusal::OutsideParent)
        );
        assert_eq!(
            tree.write("/system.slice", &set("")),
            Err(Refusal::EmptyWithTasks)
        );
        tree.write("/system.slice/a", &set("3")).unwrap();
        assert_eq!(
            tree.write("/system.slice", &set("0-1")),
            Err(Refusal::BelowChild)
        );
    }

    #[test]
    fn only_a_nesting_runtime_on_v1_is_held_to_the_cpus_of_pid_1() {
        let place =
            |mode, nests| tuned(mode).place("kubepods.slice/c.scope", Some(&set("0-3")), nests);
        assert_eq!(
            place(CgroupMode::V1, true).unwrap_err().to_string(),
            "failed to write \"0-3\": write /sys/fs/cgroup/cpuset/system.slice/kubepods.slice/c.scope/cpuset.cpus: \
             permission denied"
        );
        for (mode, nests) in [(CgroupMode::V1, false), (CgroupMode::V2, true)] {
            assert_eq!(
                place(mode, nests),
                Ok(("/kubepods.slice/c.scope".to_owned(), set("0-3")))
            );
        }
    }
}

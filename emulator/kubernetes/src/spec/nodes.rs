//! Groups of like machines, and the topologies that stand for common sets of them.
//!
//! A [`NodeGroup`] gives its machines a role, names or a count, labels, taints and hardware. Its
//! validation refuses at once what the API server would refuse when the kubelet registers, since
//! that would otherwise show only as a node that never joins.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use k8s_openapi::api::core::v1::Taint;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, de};

use super::{
    Hardware, KubeletSettings, SpecError, has_only_dns_letters, is_label_value, is_qualified_name,
    require,
};

/// The limit keeps the nodes' pod networks, of 512 addresses each, inside the cluster's range.
const MAX_NODES: u64 = 10_000;

/// A common set of machines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Topology {
    /// No machines: a control plane alone.
    None,
    /// One master that is also a worker.
    Sno,
    /// Three masters that are also workers.
    Compact,
    /// Three masters and three workers.
    #[default]
    Standard,
}

impl Topology {
    /// Its machines.
    pub fn groups(self) -> Vec<NodeGroup> {
        match self {
            Self::None => Vec::new(),
            Self::Sno => vec![NodeGroup::new(Role::Master, 1)],
            Self::Compact => vec![NodeGroup::new(Role::Master, 3)],
            Self::Standard => vec![
                NodeGroup::new(Role::Master, 3),
                NodeGroup::new(Role::Worker, 3),
            ],
        }
    }
}

impl FromStr for Topology {
    type Err = de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(de::value::StrDeserializer::new(name))
    }
}

/// What a machine is installed as. A custom role is a label on a worker.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Role {
    /// A control plane node.
    Master,
    /// A compute node.
    Worker,
}

impl Role {
    /// `master` or `worker`: the start of its nodes' names.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Master => "master",
            Self::Worker => "worker",
        }
    }
}

/// Machines that are alike. Unless they are given names, they are named after their role and
/// numbered across the groups of that role.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct NodeGroup {
    /// What they are installed as.
    pub role: Role,
    /// How many there are.
    #[serde(default = "one")]
    pub count: u32,
    /// Their names, in place of a count.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<String>,
    /// Labels that they register with.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// Taints that they register with.
    #[serde(default)]
    pub taints: Vec<NodeTaint>,
    /// Their shape.
    #[serde(default)]
    pub hardware: Hardware,
    /// Their kubelet's configuration, on plain Kubernetes.
    #[serde(default, skip_serializing_if = "KubeletSettings::is_empty")]
    pub kubelet: KubeletSettings,
    /// Whether the group is a machine of a dump. Such a machine has really existed, so it is not
    /// validated.
    #[serde(skip)]
    pub(crate) is_restored: bool,
}

pub(super) fn one() -> u32 {
    1
}

impl NodeGroup {
    /// `count` default machines.
    pub fn new(role: Role, count: u32) -> Self {
        Self {
            role,
            count,
            names: Vec::new(),
            labels: BTreeMap::new(),
            taints: Vec::new(),
            hardware: Hardware::default(),
            kubelet: KubeletSettings::default(),
            is_restored: false,
        }
    }

    /// Default machines with these names.
    pub fn named(role: Role, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let names: Vec<String> = names.into_iter().map(Into::into).collect();
        let count = names.len().try_into().unwrap_or(u32::MAX);
        Self {
            names,
            ..Self::new(role, count)
        }
    }

    /// How many machines it has.
    pub fn size(&self) -> u32 {
        if self.names.is_empty() {
            self.count
        } else {
            self.names.len().try_into().unwrap_or(u32::MAX)
        }
    }

    /// Checks that these machines can exist and register.
    pub fn validate(&self) -> Result<(), SpecError> {
        if self.is_restored {
            return Ok(());
        }
        require(
            self.count == one() || self.count == self.size(),
            "count",
            || {
                format!(
                    "the count is {}, but there are {} names",
                    self.count,
                    self.size()
                )
            },
        )?;
        let mut seen = BTreeSet::new();
        for name in &self.names {
            require(is_node_name(name), "names", || {
                format!(
                    "`{name}` is not a node's name: at most 63 small letters and digits, with `-` or `.` between them"
                )
            })?;
            require(seen.insert(name), "names", || {
                format!("`{name}` is given twice")
            })?;
        }
        self.kubelet.validate()?;
        let labels = self
            .labels
            .iter()
            .map(|(key, value)| ("labels", key, value));
        for (field, key, value) in labels.chain(
            self.taints
                .iter()
                .map(|taint| ("taints", &taint.key, &taint.value)),
        ) {
            require(is_qualified_name(key), field, || {
                format!("`{key}` is not a key like example.com/zone")
            })?;
            require(is_label_value(value), field, || {
                format!(
                    "`{value}` is not a value: at most 63 letters and digits, with `-`, `_` or `.` between them"
                )
            })?;
        }
        for (index, NodeTaint { key, effect, .. }) in self.taints.iter().enumerate() {
            require(
                ["NoSchedule", "PreferNoSchedule", "NoExecute"].contains(&effect.as_str()),
                "taints",
                || {
                    format!(
                        "the effect of taint `{key}` is `{effect}`, not NoSchedule, PreferNoSchedule or NoExecute"
                    )
                },
            )?;
            let repeated = self.taints[..index]
                .iter()
                .any(|other| other.key == *key && other.effect == *effect);
            require(!repeated, "taints", || {
                format!("taint `{key}:{effect}` is given twice")
            })?;
        }
        self.hardware.validate()
    }

    /// Checks every group, their total, and that no two machines have one name.
    pub fn validate_all(groups: &[Self]) -> Result<(), SpecError> {
        groups.iter().try_for_each(Self::validate)?;
        Self::validate_total(groups.iter().map(|group| u64::from(group.size())).sum())?;
        let mut seen = BTreeSet::new();
        for name in Self::names(groups) {
            if seen.contains(&name) {
                return Err(SpecError::name_taken(&name));
            }
            seen.insert(name);
        }
        Ok(())
    }

    /// Checks how many machines a cluster has over its whole life.
    #[doc(hidden)]
    pub fn validate_total(total: u64) -> Result<(), SpecError> {
        require(total <= MAX_NODES, "count", || {
            format!("there are {total}, and the limit is {MAX_NODES} nodes")
        })
    }

    /// The names of the groups' machines, in order. Those without a given name are numbered from 0
    /// in each role.
    pub fn names(groups: &[Self]) -> Vec<String> {
        let mut namer = Namer::default();
        groups.iter().flat_map(|group| namer.name(group)).collect()
    }
}

/// A node's name is also the value of its label `kubernetes.io/hostname`, which is the tighter
/// limit.
fn is_node_name(name: &str) -> bool {
    let is_dns_label = |part: &str| has_only_dns_letters(part) && part.trim_matches('-') == part;
    is_label_value(name) && name.split('.').all(is_dns_label)
}

/// Names the machines of one group after another.
#[derive(Default)]
pub(crate) struct Namer {
    next_numbers: BTreeMap<Role, u32>,
}

impl Namer {
    pub fn name(&mut self, group: &NodeGroup) -> Vec<String> {
        if !group.names.is_empty() {
            return group.names.clone();
        }
        let next = self.next_numbers.entry(group.role).or_default();
        let first = *next;
        *next += group.count;
        (first..*next)
            .map(|number| format!("{}-{number}", group.role.name()))
            .collect()
    }
}

/// A taint, written `KEY[=VALUE]:EFFECT` as for kubectl, or as in a Node's spec.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct NodeTaint {
    /// The key.
    pub key: String,
    /// The value, which may be empty.
    pub value: String,
    /// `NoSchedule`, `PreferNoSchedule` or `NoExecute`.
    pub effect: String,
}

impl FromStr for NodeTaint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (pair, effect) = text
            .rsplit_once(':')
            .ok_or_else(|| format!("`{text}` is not a taint like key=value:NoSchedule"))?;
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        Ok(Self {
            key: key.into(),
            value: value.into(),
            effect: effect.into(),
        })
    }
}

impl From<&NodeTaint> for Taint {
    fn from(NodeTaint { key, value, effect }: &NodeTaint) -> Self {
        Taint {
            key: key.clone(),
            value: (!value.is_empty()).then(|| value.clone()),
            effect: effect.clone(),
            time_added: None,
        }
    }
}

impl<'de> Deserialize<'de> for NodeTaint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Fields {
            key: String,
            #[serde(default)]
            value: String,
            effect: String,
        }

        struct Either;

        impl<'de> de::Visitor<'de> for Either {
            type Value = NodeTaint;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a taint like key=value:NoSchedule, or {key, value, effect}")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<NodeTaint, E> {
                text.parse().map_err(E::custom)
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<NodeTaint, A::Error> {
                let Fields { key, value, effect } =
                    Fields::deserialize(de::value::MapAccessDeserializer::new(map))?;
                Ok(NodeTaint { key, value, effect })
            }
        }

        deserializer.deserialize_any(Either)
    }
}

impl JsonSchema for NodeTaint {
    fn schema_name() -> Cow<'static, str> {
        "Taint".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [
            {"type": "string", "examples": ["example.com/team=red:NoSchedule"]},
            {
                "type": "object",
                "required": ["key", "effect"],
                "additionalProperties": false,
                "properties": {
                    "key": {"type": "string"},
                    "value": {"type": "string"},
                    "effect": {"enum": ["NoSchedule", "PreferNoSchedule", "NoExecute"]},
                },
            },
        ]})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn group(yaml: &str) -> NodeGroup {
        serde_saphyr::from_str(yaml).unwrap()
    }

    #[test]
    fn both_spellings_of_a_taint_mean_the_same() {
        assert_eq!(
            group("{role: worker, taints: ['a.io/team=red:NoExecute']}"),
            group("{role: worker, taints: [{key: a.io/team, value: red, effect: NoExecute}]}")
        );
    }

    #[test]
    fn given_names_take_no_numbers_and_may_not_clash_with_them() {
        let groups = [
            "{role: worker}",
            "{role: worker, names: [a, b.example.com]}",
            "{role: worker}",
        ]
        .map(group);
        assert_eq!(
            NodeGroup::names(&groups),
            ["worker-0", "a", "b.example.com", "worker-1"]
        );
        NodeGroup::validate_all(&groups).unwrap();
        let clashing = ["{role: worker}", "{role: master, names: [worker-0]}"].map(group);
        assert_eq!(
            NodeGroup::validate_all(&clashing).unwrap_err().message,
            "there is already a node called `worker-0`"
        );
    }

    #[test]
    fn bad_names_and_kubelet_settings_are_explained() {
        for (fields, expected) in [
            ("names: [A]", "`A` is not a node's name"),
            ("names: [a.-b]", "`a.-b` is not a node's name"),
            ("names: [a, a]", "`a` is given twice"),
            (
                "names: [a, b], count: 3",
                "the count is 3, but there are 2 names",
            ),
            (
                "kubelet: {maxPod: 3}",
                "`maxPod` is misspelt or not modelled",
            ),
            (
                "kubelet: {featureGates: {MemoryQoS: true}}",
                "the feature gate `MemoryQoS` is misspelt or not modelled",
            ),
            ("kubelet: {maxPods: many}", "maxPods: invalid type"),
        ] {
            let error = group(&format!("{{role: worker, {fields}}}"))
                .validate()
                .unwrap_err();
            assert!(error.message.contains(expected), "{fields}: {error}");
        }
    }

    #[test]
    fn what_the_api_server_would_refuse_at_registration_is_refused_at_once() {
        for fields in [
            "taints: ['a:Never']",
            "taints: ['a:NoExecute', 'a=b:NoExecute']",
            "labels: {'a b': c}",
            "labels: {a: -b}",
        ] {
            assert!(
                group(&format!("{{role: worker, {fields}}}"))
                    .validate()
                    .is_err(),
                "{fields}"
            );
        }
        group("{role: worker, labels: {node-role.kubernetes.io/worker-cnf: ''}}")
            .validate()
            .unwrap();
    }
}

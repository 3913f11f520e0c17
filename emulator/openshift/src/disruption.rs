//! `MachineConfiguration` of `operator.openshift.io/v1`, which holds the node disruption policies.
//!
//! A policy says what a change of one file or unit needs in place of a reboot. The user's policies
//! are in the spec, and those in force are in the status.
//!
//! Upstream: `openshift/api/operator/v1/types_machineconfiguration.go`.

use kube::CustomResource;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::is_default;

/// Settings of the Machine Config Operator.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "operator.openshift.io",
    version = "v1",
    kind = "MachineConfiguration"
)]
#[kube(
    status = "MachineConfigurationStatus",
    derive = "Default",
    derive = "PartialEq"
)]
#[kube(doc = "Settings of the Machine Config Operator.")]
#[serde(default, rename_all = "camelCase")]
pub struct MachineConfigurationSpec {
    /// The operator takes no notice of it.
    #[serde(skip_serializing_if = "is_default")]
    pub management_state: String,
    /// The user's policies.
    #[serde(skip_serializing_if = "is_default")]
    pub node_disruption_policy: Policies,
}

/// What the daemons go by.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineConfigurationStatus {
    /// The generation that the policies are of.
    pub observed_generation: i64,
    /// The policies in force.
    pub node_disruption_policy_status: PolicyStatus,
}

/// The policies in force.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PolicyStatus {
    /// The user's, laid over the defaults.
    #[schemars(schema_with = "crate::schema::any_object")]
    pub cluster_policies: Policies,
}

/// A set of policies.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Policies {
    /// For files, and for all that is in a folder.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 50), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["path"]))]
    pub files: Vec<FilePolicy>,
    /// For systemd's units.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 50), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub units: Vec<UnitPolicy>,
    /// For the keys and the password of `core`.
    #[serde(skip_serializing_if = "is_default")]
    pub sshkey: Option<KeyPolicy>,
}

/// What a change under one path needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FilePolicy {
    /// A file or a folder.
    pub path: String,
    /// They are taken in order.
    #[schemars(transform = action_rules)]
    pub actions: Vec<Action>,
}

/// What a change of one unit needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UnitPolicy {
    /// With its suffix.
    #[schemars(transform = unit_name_rules)]
    pub name: String,
    /// They are taken in order.
    #[schemars(transform = action_rules)]
    pub actions: Vec<Action>,
}

/// What a change of SSH keys needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct KeyPolicy {
    /// They are taken in order.
    #[schemars(transform = action_rules)]
    pub actions: Vec<Action>,
}

/// One thing that a daemon does to make a change take effect.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = service_rules)]
pub struct Action {
    /// Which it is.
    #[serde(rename = "type")]
    pub type_: ActionType,
    /// With the type `Reload`.
    #[serde(skip_serializing_if = "is_default")]
    pub reload: Option<Service>,
    /// With the type `Restart`.
    #[serde(skip_serializing_if = "is_default")]
    pub restart: Option<Service>,
}

/// The types of [`Action`].
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ActionType {
    Reboot,
    Drain,
    Reload,
    Restart,
    DaemonReload,
    None,
    // Only the default for `registries.conf` has it: reload CRI-O, after a drain if the change is
    // not a safe one.
    #[schemars(skip)]
    Special,
}

/// The unit that an action is on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Service {
    /// With its suffix.
    #[schemars(transform = unit_name_rules)]
    pub service_name: String,
}

impl Action {
    /// One that is on no unit.
    pub const fn plain(type_: ActionType) -> Self {
        Self {
            type_,
            reload: None,
            restart: None,
        }
    }

    /// The reload of a unit.
    pub fn reload(unit: &str) -> Self {
        Self {
            type_: ActionType::Reload,
            reload: Some(Service {
                service_name: unit.to_owned(),
            }),
            restart: None,
        }
    }

    /// The restart of a unit.
    pub fn restart(unit: &str) -> Self {
        Self {
            type_: ActionType::Restart,
            reload: None,
            restart: Some(Service {
                service_name: unit.to_owned(),
            }),
        }
    }

    /// The unit that it reloads or restarts.
    pub fn unit(&self) -> Option<&str> {
        self.reload
            .as_ref()
            .or(self.restart.as_ref())
            .map(|service| service.service_name.as_str())
    }
}

const RULES: &str = "x-kubernetes-validations";

fn action_rules(schema: &mut Schema) {
    let stands_alone = |type_: &str| {
        json!({
            "rule": format!("size(self) == 1 || self.all(action, action.type != '{type_}')"),
            "message": format!("{type_} action can only be specified standalone, as it will override any other actions"),
        })
    };
    schema.insert("maxItems".into(), 10.into());
    schema.insert(
        RULES.into(),
        json!([stands_alone("Reboot"), stands_alone("None")]),
    );
}

fn service_rules(schema: &mut Schema) {
    let goes_with = |field: &str, type_: &str| {
        json!({
            "rule": format!("has(self.{field}) == (self.type == '{type_}')"),
            "message": format!("{field} is required when type is {type_}, and forbidden otherwise"),
        })
    };
    schema.insert(
        RULES.into(),
        json!([
            goes_with("reload", "Reload"),
            goes_with("restart", "Restart")
        ]),
    );
}

fn unit_name_rules(schema: &mut Schema) {
    let suffixes =
        "automount|device|mount|path|scope|service|slice|snapshot|socket|swap|target|timer";
    let rules = json!([
        {"rule": format!("self.matches('[.]({suffixes})$')"), "message": "Invalid ${SERVICETYPE} in service name"},
        {"rule": r"self.matches(r'^[-\w:.\\]+[.].')", "message": "Invalid ${NAME} in service name"},
    ]);
    schema.insert("maxLength".into(), 255.into());
    schema.insert(RULES.into(), rules);
}

//! The scenario language as types. Their doc comments are the help that editors show, through the JSON Schema.

use std::collections::BTreeMap;

use kubestage_cluster::{ImageBehaviour, NodeGroup, Topology};
use kubestage_sim::Span;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    FaultSpec, FaultType,
    shapes::{self, Either},
};
use crate::outcome::WarningKind;

/// A kubestage scenario.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "kubestage scenario")]
pub(crate) struct ScenarioSpec {
    /// The version of the scenario language. There is only 1.
    pub(crate) version: Option<u32>,
    /// Names the run in reports and filters. By default, the file's name.
    pub(crate) name: Option<String>,
    /// What the scenario shows.
    pub(crate) description: Option<String>,
    /// Words to select it by, with `--tag`.
    #[serde(default)]
    pub(crate) tags: Vec<String>,
    /// What it needs that some backends lack. There it is skipped.
    #[serde(default)]
    pub(crate) needs: Vec<Need>,
    /// The seed to use when the command line gives none.
    pub(crate) seed: Option<u64>,
    /// `real` is for a program that talks to something outside the run, or is being debugged.
    #[serde(default)]
    pub(crate) clock: ClockKind,
    /// Where programs and scripts run, and the paths of programs and archives start. By default, this file's folder.
    #[serde(rename = "workingDir")]
    pub(crate) working_dir: Option<String>,
    #[serde(default)]
    pub(crate) cluster: ClusterSpec,
    /// The software under test: registered components by name, sets of manifests, or outside programs.
    #[serde(default)]
    pub(crate) components: Vec<Either<ComponentSpec>>,
    /// What container images do, by image name.
    #[serde(default)]
    pub(crate) images: BTreeMap<String, ImageBehaviour>,
    /// HTTP servers that the cluster reaches as `http://NAME.mock`, each with its answers in order of preference.
    #[serde(default)]
    pub(crate) mocks: Mocks,
    /// Narrows what `kubestage explore` tries.
    #[serde(default)]
    pub(crate) explore: ExploreSpec,
    /// Warnings that are not to be given anywhere in the scenario.
    #[serde(default)]
    pub(crate) waive: Vec<WarningKind>,
    /// With `false`, what the steps created is not deleted at the end.
    #[serde(rename = "cleanUp")]
    pub(crate) clean_up: Option<bool>,
    /// What `$(name)` stands for.
    #[serde(default, rename = "values")]
    pub(crate) _values: BTreeMap<String, Value>,
    /// Judged at every change, from the first step until the last has had its effect.
    #[serde(default, rename = "invariants")]
    pub(crate) _invariants: Vec<InvariantSpec>,
    /// Run in order.
    #[serde(default, rename = "steps")]
    pub(crate) _steps: Vec<StepSpec>,
    /// Runs the file once for each entry. Maps merge; steps, invariants and tags append.
    #[serde(default, rename = "variants")]
    #[schemars(with = "BTreeMap<String, shapes::Variant>")]
    pub(crate) _variants: BTreeMap<String, Value>,
}

/// The time that a run keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ClockKind {
    /// It jumps whenever the cluster and every process wait.
    #[default]
    Virtual,
    /// This machine's.
    Real,
}

/// Something that not every backend has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Need {
    /// It waits out long timers, or counts on the order of events that are milliseconds apart.
    VirtualTime,
    /// It checks what an old release's scheduler or controllers do or say, or aims a fault at them.
    EmulatedControllers,
    /// It checks something that a real node beside the emulated ones would change, such as the scheduler's counts.
    NoOtherNodes,
}

/// The machines and the release.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ClusterSpec {
    /// An OpenShift release, such as "4.15" or "4.15.2". By default, 4.21.
    #[schemars(with = "Option<shapes::Scalar>")]
    pub(crate) release: Option<String>,
    /// Plain Kubernetes in place of OpenShift, in a version such as "1.34" or "1.21.8".
    #[schemars(with = "Option<shapes::Scalar>")]
    pub(crate) kubernetes: Option<String>,
    /// A must-gather, a folder of `oc adm inspect`, the output of `kubectl get -o yaml`, or an archive of one. It brings
    /// the release, the machines and the objects.
    pub(crate) from: Option<String>,
    /// How long every machine takes to boot, whatever its `hardware` says.
    pub(crate) boot: Option<Span>,
    /// A usual set of machines. By default, `standard`.
    pub(crate) topology: Option<Topology>,
    /// Groups of machines, in place of a topology.
    pub(crate) nodes: Option<Vec<NodeGroup>>,
    /// Files, folders or inline objects that the installer is given.
    #[schemars(with = "Option<shapes::Objects>")]
    pub(crate) day0: Option<Value>,
    /// Switches quirks on or off, over the release's.
    #[serde(default)]
    pub(crate) quirks: BTreeMap<String, bool>,
}

/// What the explorer may do.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ExploreSpec {
    /// Only these types of fault. A node fault that is listed here is judged by the scenario's checks too.
    pub(crate) faults: Option<Vec<FaultType>>,
    /// Only faults in these components and fakes.
    pub(crate) components: Option<Vec<String>>,
}

/// A registered component with patches, a set of manifests, or an outside program.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ComponentSpec {
    /// The name of a registered component, or what to call another.
    pub(crate) name: Option<String>,
    /// Changes to its install manifests.
    #[serde(default)]
    pub(crate) patches: Vec<ManifestPatch>,
    /// An outside program and its arguments, run from the scenario's folder. No shell is involved.
    pub(crate) command: Option<Either<Vec<String>, true>>,
    /// Added to the outside program's environment.
    #[serde(default)]
    pub(crate) env: BTreeMap<String, String>,
    /// What installs it. For an outside program: its CRDs and webhook configurations, say.
    #[schemars(with = "Option<shapes::Objects>")]
    pub(crate) manifests: Option<Value>,
    /// Its Day-0 hook: a program and its arguments, which reads the folder `$$(INPUT)` and writes to `$$(OUTPUT)`.
    pub(crate) render: Option<Either<Vec<String>, true>>,
    /// The run does not fail if it keeps crashing, or never starts.
    #[serde(default, rename = "mayCrash")]
    pub(crate) may_crash: bool,
    /// Its later versions, oldest first. An `upgrade` to a version's release installs that version.
    #[serde(default)]
    pub(crate) versions: Vec<VersionSpec>,
}

/// What a component is from some release on.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct VersionSpec {
    /// The first release that has this version, such as "4.17" or "4.16.5".
    #[schemars(with = "shapes::Scalar")]
    pub(crate) from: String,
    /// What installs it, in place of the component's own manifests.
    #[schemars(with = "Option<shapes::Objects>")]
    pub(crate) manifests: Option<Value>,
    /// Changes to its manifests, after the component's own `patches`.
    #[serde(default)]
    pub(crate) patches: Vec<ManifestPatch>,
}

/// A change to one of a component's manifests.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ManifestPatch {
    /// `KIND` or `KIND/NAME`.
    pub(crate) resource: String,
    /// A map is a merge patch, a list a JSON patch.
    pub(crate) with: Value,
}

pub(crate) type Mocks = BTreeMap<String, Vec<MockRule>>;

/// One answer of a mock, and the requests that get it.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct MockRule {
    /// Only this HTTP method.
    pub method: Option<String>,
    /// Only this path.
    pub path: Option<String>,
    /// Only requests with these query parameters.
    #[serde(default)]
    pub query: BTreeMap<String, String>,
    /// Only this many requests; later ones go to the next rule.
    pub times: Option<std::num::NonZeroU64>,
    /// The status of the answer. By default, 200.
    pub status: Option<u16>,
    /// The headers of the answer.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// Text is sent as it is, anything else as JSON.
    pub body: Option<Value>,
    /// How long the answer takes, in cluster time.
    pub delay: Option<Span>,
}

/// Something that must hold throughout.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct InvariantSpec {
    /// Fails as soon as any one selected object passes the check.
    pub(crate) never: Option<CheckSpec>,
    /// Fails as soon as a selected object does not pass the check. A new object is given time to get its fields.
    pub(crate) always: Option<CheckSpec>,
    /// Warnings that are not to be given for this invariant.
    #[serde(default, rename = "waive")]
    pub(crate) _waive: Vec<WarningKind>,
}

/// One action, and the keys that may stand beside it.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct StepSpec {
    /// What reports call the step.
    pub(crate) name: Option<String>,
    /// Warnings that are not to be given for this step.
    #[serde(default, rename = "waive")]
    pub(crate) _waive: Vec<WarningKind>,
    /// Creates or updates objects, by server-side apply.
    #[schemars(with = "Option<shapes::Objects>")]
    pub(crate) apply: Option<Value>,
    /// Creates objects, and fails if one exists.
    #[schemars(with = "Option<shapes::Objects>")]
    pub(crate) create: Option<Value>,
    /// Patches the selected objects.
    pub(crate) patch: Option<TargetSpec>,
    /// Sets labels on the selected objects; `null` removes one.
    pub(crate) label: Option<TargetSpec>,
    /// Taints the selected nodes, as kubectl writes it: `key=value:NoSchedule`, or with a `-` at the end to remove.
    pub(crate) taint: Option<TargetSpec>,
    /// Deletes the selected objects, or those of a file, and waits until they are gone.
    pub(crate) delete: Option<Either<TargetSpec>>,
    /// Lets cluster time pass.
    pub(crate) sleep: Option<Span>,
    /// Waits until nothing but heartbeats has been written for a while.
    pub(crate) settle: Option<SettleSpec>,
    /// Powers the machines on and starts the installer. Only as the first step; returns at once.
    pub(crate) install: Option<shapes::Empty>,
    /// Asks for another release; returns at once.
    pub(crate) upgrade: Option<Either<UpgradeSpec>>,
    /// Reboots a node by name, or the selected nodes; returns at once.
    pub(crate) reboot: Option<Either<TargetSpec>>,
    /// Adds a group of machines, which boot and register their nodes; returns at once.
    pub(crate) join: Option<NodeGroup>,
    /// Takes a node's machine away for good, without a drain, and deletes the Node.
    pub(crate) leave: Option<String>,
    /// Injects a fault; returns at once.
    pub(crate) fault: Option<FaultSpec>,
    /// Replaces the answers of declared mocks.
    pub(crate) mock: Option<Mocks>,
    /// Runs in `sh -e` with the cluster's KUBECONFIG, and fails on an exit code other than 0.
    pub(crate) script: Option<String>,
    /// Beside `script`: how much cluster time it may take. By default, 1h.
    pub(crate) within: Option<Span>,
    /// Waits until a check passes.
    pub(crate) expect: Option<CheckSpec>,
    /// Runs the steps of another file, which holds a list of steps.
    #[serde(rename = "include")]
    pub(crate) _include: Option<String>,
    /// Beside `include`: values for that file alone.
    #[serde(rename = "values")]
    pub(crate) _values: Option<BTreeMap<String, Value>>,
    /// Beside `apply` or `create`: the namespace of objects that name none.
    pub(crate) namespace: Option<String>,
    /// Beside `create`: makes this many at once, named NAME-0, NAME-1 and so on.
    pub(crate) copies: Option<std::num::NonZeroU32>,
    /// Beside a write: expects the API server to refuse it.
    pub(crate) rejected: Option<RejectedSpec>,
    /// Beside `expect`: keeps its one object, for `$(NAME.path.to.field)`.
    pub(crate) save: Option<String>,
}

/// The objects that a step acts on.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "the selection is compiled from the node, which knows its place")]
pub(crate) struct TargetSpec {
    /// `KIND` or `KIND/NAME`, as after `kubectl get`.
    pub(crate) resource: Option<String>,
    /// By default, `default`. `*` is every namespace.
    pub(crate) namespace: Option<String>,
    /// A label selector, as kubectl writes it or as a map.
    pub(crate) selector: Option<Either<BTreeMap<String, String>>>,
    /// Only the objects that pass this check.
    #[serde(rename = "where")]
    pub(crate) filter: Option<TestSpec>,
    /// The patch, the labels or the taints.
    pub(crate) with: Option<Value>,
    /// For `patch`. By default a map is a merge patch and a list a JSON patch.
    #[serde(rename = "type")]
    pub(crate) patch_type: Option<PatchType>,
    /// For `patch`: `status` or `scale`, say.
    pub(crate) subresource: Option<String>,
    /// For `delete`: what becomes of dependents. By default, `background`.
    pub(crate) cascade: Option<Cascade>,
    /// For `delete`: how long to wait. By default, 5m.
    pub(crate) within: Option<Span>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum PatchType {
    Merge,
    Json,
    Strategic,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, serde::Serialize, JsonSchema)]
#[serde(rename_all(deserialize = "lowercase"))]
pub(crate) enum Cascade {
    #[default]
    Background,
    Foreground,
    Orphan,
}

/// A selection and what must be true of it.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "the selection and the test are compiled from the node, which knows its place")]
pub(crate) struct CheckSpec {
    /// `KIND` or `KIND/NAME`, as after `kubectl get`; or `install`, `hosts`, `podresources`, `requests` or `writes`.
    pub(crate) resource: String,
    /// By default, `default`. `*` is every namespace.
    pub(crate) namespace: Option<String>,
    /// A label selector, as kubectl writes it or as a map.
    pub(crate) selector: Option<Either<BTreeMap<String, String>>>,
    /// Only the objects that pass this check.
    #[serde(rename = "where")]
    pub(crate) filter: Option<TestSpec>,
    /// A subset of the object. Lists match in any order; `[]` is empty, `null` absent, `{regex: ...}` a pattern.
    pub(crate) matches: Option<BTreeMap<String, Value>>,
    /// Conditions by type: a status, or `{status, reason, message}`.
    #[schemars(with = "Option<BTreeMap<String, shapes::Condition>>")]
    pub(crate) conditions: Option<BTreeMap<String, Value>>,
    /// A CEL expression over `object`.
    pub(crate) cel: Option<String>,
    /// A regular expression to find in the log of a pod, a host or the install.
    pub(crate) log: Option<String>,
    /// How many objects are selected.
    pub(crate) count: Option<shapes::Count>,
    /// No object is selected.
    pub(crate) absent: Option<bool>,
    /// For `expect`: how long to wait. By default, 5m.
    pub(crate) within: Option<Span>,
    /// For `expect`: how long it must then stay true.
    #[serde(rename = "for")]
    pub(crate) hold: Option<Span>,
}

/// What must be true of one object.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "the test is compiled from the node, which knows its place")]
pub(crate) struct TestSpec {
    /// A subset of the object.
    pub(crate) matches: Option<BTreeMap<String, Value>>,
    /// Conditions by type: a status, or `{status, reason, message}`.
    #[schemars(with = "Option<BTreeMap<String, shapes::Condition>>")]
    pub(crate) conditions: Option<BTreeMap<String, Value>>,
    /// A CEL expression over `object`.
    pub(crate) cel: Option<String>,
    /// A regular expression to find in the object's log.
    pub(crate) log: Option<String>,
}

/// When the cluster counts as settled.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SettleSpec {
    /// How long nothing may be written. By default, 6m, which outlasts the longest usual backoff.
    #[serde(rename = "for")]
    pub(crate) quiet: Option<Span>,
    /// How long writes may go on. By default, 2h.
    pub(crate) within: Option<Span>,
}

/// An update of the cluster.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct UpgradeSpec {
    /// A release. It need not be in the update graph.
    #[schemars(with = "shapes::Scalar")]
    pub(crate) to: String,
    /// Goes ahead although preconditions fail.
    #[serde(default)]
    pub(crate) force: bool,
}

/// The refusal that a write must get.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RejectedSpec {
    /// The HTTP status, such as 422.
    pub(crate) code: Option<u16>,
    /// A part of the message, or `{regex: ...}`.
    pub(crate) message: Option<Value>,
}

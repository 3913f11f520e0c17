//! The keys at the top of a scenario file, as types.
//!
//! serde reads these types, and their doc comments are the help that editors show, through the JSON
//! Schema. A field whose name starts with `_` is here for the schema only: its part of the file is
//! compiled from its node, which knows its place.

use std::collections::BTreeMap;

use kubestage_cluster::{ImageBehaviour, NodeGroup, Topology};
use kubestage_sim::Span;
use schemars::{JsonSchema, json_schema};
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::Value;

use super::{FaultType, Mocks, invariant::InvariantSpec, step::StepSpec};
use crate::{
    input::{Either, Key, Scalar, schema_only},
    outcome::{ClockKind, WarningKind},
};

schema_only!(Objects, |_| json_schema!({
    "description": "A file, a folder, an inline object, or a list of those.",
    "type": ["string", "object", "array"],
}));

/// The keys that a variant may have. It is merged into its file before anything is read.
pub(super) const VARIANT_KEYS: [Key; 16] = [
    Key::of::<String>("description", "Replaces the file's."),
    Key::of::<Vec<String>>("tags", "Added to the file's."),
    Key::of::<Vec<Need>>("needs", "Added to the file's."),
    Key::of::<u64>("seed", "Replaces the file's."),
    Key::of::<ClockKind>("clock", "Replaces the file's."),
    Key::of::<String>("workingDir", "Replaces the file's."),
    Key::of::<Vec<WarningKind>>("waive", "Added to the file's."),
    Key::of::<bool>("cleanUp", "Replaces the file's."),
    Key::of::<ClusterSpec>("cluster", "Merged into the file's."),
    Key::of::<Vec<Either<ComponentSpec>>>("components", "Replaces the file's."),
    Key::of::<BTreeMap<String, ImageBehaviour>>("images", "Merged into the file's."),
    Key::of::<Mocks>("mocks", "Merged into the file's."),
    Key::of::<ExploreSpec>("explore", "Merged into the file's."),
    Key::of::<BTreeMap<String, Value>>("values", "Merged into the file's."),
    Key::of::<Vec<InvariantSpec>>("invariants", "Added to the file's."),
    Key::of::<Vec<StepSpec>>("steps", "Run after the file's."),
];

schema_only!(Variant, |generator| Key::object_schema(
    "What a variant adds to its file.",
    &VARIANT_KEYS,
    generator
));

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
    /// Where programs and scripts run, and the paths of programs and archives start. By default,
    /// this file's folder.
    #[serde(rename = "workingDir")]
    pub(crate) working_dir: Option<String>,
    #[serde(default)]
    pub(crate) cluster: ClusterSpec,
    /// The software under test: registered components by name, sets of manifests, or outside
    /// programs.
    #[serde(default)]
    pub(crate) components: Vec<Either<ComponentSpec>>,
    /// What container images do, by image name.
    #[serde(default)]
    pub(crate) images: BTreeMap<String, ImageBehaviour>,
    /// HTTP servers that the cluster reaches as `http://NAME.mock`, each with its answers in order
    /// of preference.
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
    #[schemars(with = "Vec<InvariantSpec>")]
    pub(crate) _invariants: Vec<IgnoredAny>,
    /// Run in order.
    #[serde(default, rename = "steps")]
    #[schemars(with = "Vec<StepSpec>")]
    pub(crate) _steps: Vec<IgnoredAny>,
    /// Runs the file once for each entry. Maps merge; steps, invariants and tags append.
    #[serde(default, rename = "variants")]
    #[schemars(with = "BTreeMap<String, Variant>")]
    pub(crate) _variants: BTreeMap<String, Value>,
}

/// Something that not every backend has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Need {
    /// It waits out long timers, or counts on the order of events that are milliseconds apart.
    VirtualTime,
    /// It checks what an old release's scheduler or controllers do or say, or aims a fault at them.
    EmulatedControllers,
    /// It checks something that a real node beside the emulated ones would change, such as the
    /// scheduler's counts.
    NoOtherNodes,
}

/// The machines and the release.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ClusterSpec {
    /// An OpenShift release, such as "4.15" or "4.15.2". By default, 4.21.
    #[schemars(with = "Option<Scalar>")]
    pub(crate) release: Option<String>,
    /// Plain Kubernetes in place of OpenShift, in a version such as "1.34" or "1.21.8".
    #[schemars(with = "Option<Scalar>")]
    pub(crate) kubernetes: Option<String>,
    /// A must-gather, a folder of `oc adm inspect`, the output of `kubectl get -o yaml`, or an
    /// archive of one. It brings the release, the machines and the objects.
    pub(crate) from: Option<String>,
    /// How long every machine takes to boot, whatever its `hardware` says.
    pub(crate) boot: Option<Span>,
    /// A usual set of machines. By default, `standard`.
    pub(crate) topology: Option<Topology>,
    /// Groups of machines, in place of a topology.
    pub(crate) nodes: Option<Vec<NodeGroup>>,
    /// Files, folders or inline objects that the installer is given.
    #[schemars(with = "Option<Objects>")]
    pub(crate) day0: Option<Value>,
    /// Switches quirks on or off, over the release's.
    #[serde(default)]
    pub(crate) quirks: BTreeMap<String, bool>,
}

/// What the explorer may do.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ExploreSpec {
    /// Only these types of fault. A node fault that is listed here is judged by the scenario's
    /// checks too.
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
    #[schemars(with = "Option<Objects>")]
    pub(crate) manifests: Option<Value>,
    /// Its Day-0 hook: a program and its arguments, which reads the folder `$$(INPUT)` and writes
    /// to `$$(OUTPUT)`.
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
    #[schemars(with = "Scalar")]
    pub(crate) from: String,
    /// What installs it, in place of the component's own manifests.
    #[schemars(with = "Option<Objects>")]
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

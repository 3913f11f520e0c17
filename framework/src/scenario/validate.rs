//! Finds the mistakes that only show against the cluster's kinds, components and machines, without
//! starting it.
//!
//! It goes on after a mistake, so that the files of a whole site can be put right in one go.

use std::{collections::BTreeSet, sync::Arc};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kubestage_cluster::{Cluster, Component};
use kubestage_openshift::outlines;

use super::{
    Action, ComponentUse, FaultSpec, FaultType, Image, Mocks, Scenario, Step, mock,
    readable_objects,
};
use crate::{
    check::{Catalog, Check, Selection, ServedKind, misfits},
    input::{Diagnostic, Manifest, Node, is_deferred},
    outcome::{Warning, WarningKind},
};

pub(crate) struct Validator<'a> {
    registered: &'a [Arc<dyn Component>],
    openshift: Catalog,
    /// Whether the cluster may have kinds that no file of the scenario defines.
    foreign_kinds: bool,
    /// Whether it looks into the objects that steps send. A run leaves that to the API server.
    pub(crate) reads_objects: bool,
}

/// A component's CRDs, each with every version and field that it has in any of the component's
/// versions.
#[derive(Default)]
struct Definitions(indexmap::IndexMap<String, serde_json::Value>);

impl Definitions {
    fn add(&mut self, mut object: serde_json::Value) {
        if object["kind"] != "CustomResourceDefinition" {
            return;
        }
        let name = object["metadata"]["name"]
            .as_str()
            .unwrap_or_default()
            .to_owned();
        let earlier = self
            .0
            .get(&name)
            .and_then(|known| known["spec"]["versions"].as_array());
        if let Some(versions) = object
            .pointer_mut("/spec/versions")
            .and_then(|versions| versions.as_array_mut())
        {
            for mut old in earlier.into_iter().flatten().cloned() {
                match versions.iter_mut().find(|new| new["name"] == old["name"]) {
                    Some(new) => {
                        json_patch::merge(&mut old, new);
                        *new = old;
                    }
                    None => versions.push(old),
                }
            }
        }
        self.0.insert(name, object);
    }

    fn iter(&self) -> impl Iterator<Item = &serde_json::Value> {
        self.0.values()
    }
}

/// One scenario's cluster, as far as its steps have been followed.
struct Known<'a> {
    scenario: &'a Scenario,
    catalog: Catalog,
    foreign_kinds: bool,
}

impl<'a> Validator<'a> {
    pub(crate) fn new(registered: &'a [Arc<dyn Component>], foreign_kinds: bool) -> Self {
        let mut openshift = Catalog::new();
        learn_all(&mut openshift, kubestage_openshift::crds());
        Self {
            registered,
            openshift,
            foreign_kinds,
            reads_objects: false,
        }
    }

    /// Gives the mistakes. Without any, it adds to the scenario the warnings and notes about what
    /// will have no effect.
    pub(crate) fn validate(&self, scenario: &mut Scenario) -> Result<(), Vec<Diagnostic>> {
        let (warnings, notes) = self.remarks(scenario)?;
        warnings
            .into_iter()
            .for_each(|warning| scenario.warn(warning));
        scenario.notes = notes;
        if let Some(dump) = scenario.dump.clone() {
            let from = scenario.root.near("cluster").near("from").clone();
            dump.warnings
                .iter()
                .for_each(|warning| scenario.warn(Warning::new(WarningKind::Dump, &from, warning)));
            scenario.notes.extend(dump.notes());
        }
        Ok(())
    }

    fn remarks(&self, scenario: &Scenario) -> Result<(Vec<Warning>, Vec<String>), Vec<Diagnostic>> {
        // A script or a pod's executable may define kinds itself, and so may an outside program
        // without manifests.
        let foreign_kinds = self.foreign_kinds
            || scenario
                .outside_programs()
                .any(|program| program.manifests.is_empty())
            || scenario
                .images
                .values()
                .any(|image| image.behaviour.is_executable())
            || scenario
                .steps
                .iter()
                .any(|step| matches!(step.action, Action::Script { .. }));
        let catalog = self
            .catalog_for(scenario)
            .map_err(|mistake| vec![mistake])?;
        let known = Known {
            scenario,
            catalog,
            foreign_kinds,
        };
        let mut mistakes = Vec::new();
        for Image {
            node, behaviour, ..
        } in scenario.images.values()
        {
            mistakes.extend(
                behaviour
                    .validate()
                    .err()
                    .map(|error| node.near(error.field).error(error)),
            );
        }
        mistakes.extend(validate_mocks(&scenario.mocks, scenario.root.near("mocks")).err());
        mistakes.extend(
            scenario
                .day0
                .iter()
                .filter_map(|manifest| known.resource_of(manifest).err()),
        );
        mistakes.extend(
            scenario
                .invariants
                .iter()
                .filter_map(|invariant| known.check(&invariant.check).err()),
        );
        let has_one_schema = self.reads_objects && known.has_lasting_definitions();
        for step in &scenario.steps {
            for manifest in step
                .action
                .objects()
                .iter()
                .filter(|_| step.rejected.is_none())
            {
                match known.resource_of(manifest) {
                    Ok(Some(resource))
                        if self.reads_objects && (has_one_schema || !resource.is_custom()) =>
                    {
                        mistakes.extend(misfits(manifest, &resource));
                    }
                    found => mistakes.extend(found.err()),
                }
            }
            mistakes.extend(known.step(&step.action, &step.node).err());
        }
        if !mistakes.is_empty() {
            return Err(mistakes);
        }

        let of_invariants = scenario
            .invariants
            .iter()
            .map(|it| (&it.node, known.idle_namespace(&it.check.selection)));
        let of_steps = scenario
            .steps
            .iter()
            .map(|step| (&step.node, known.idle_namespace_in(step)));
        let unwaived = of_invariants
            .chain(of_steps)
            .filter(|(node, _)| !scenario.waives(WarningKind::Unused, node));
        let warnings = unwaived
            .filter_map(|(_, warning)| warning)
            .chain(self.idle_components(scenario));
        Ok((warnings.collect(), known.day0_misfits()))
    }

    /// Warns of the components that have pods, in an OpenShift cluster that has no machine to run
    /// them on.
    fn idle_components(&self, scenario: &Scenario) -> Vec<Warning> {
        const WORKLOADS: [&str; 5] = ["Pod", "Deployment", "StatefulSet", "DaemonSet", "Job"];
        let has_pods = |component: Arc<dyn Component>| {
            let objects = readable_objects(&*component, &scenario.release);
            objects
                .iter()
                .any(|object| WORKLOADS.iter().any(|kind| object["kind"] == *kind))
        };
        let runs_nothing = scenario.nodes.is_empty() && scenario.release.is_openshift();
        let stranded = scenario
            .components
            .iter()
            .filter(|used| runs_nothing && !used.may_crash());
        let idle = stranded.filter(|used| {
            used.resolve(self.registered)
                .ok()
                .flatten()
                .is_some_and(has_pods)
        });
        let warning = |used: &ComponentUse| {
            let message = format!(
                "`{}` never runs, as the cluster has no machines; try `topology: sno`",
                used.name()
            );
            Warning::new(WarningKind::Unused, used.node(), message)
        };
        idle.map(warning).collect()
    }

    /// Every kind that the scenario's cluster comes to have.
    fn catalog_for(&self, scenario: &Scenario) -> Result<Catalog, Diagnostic> {
        let mut catalog = self.declared_catalog(scenario)?;
        let guessed = scenario.guess_crds(&catalog);
        learn_all(&mut catalog, guessed);
        Ok(catalog)
    }

    /// The kinds of the scenario's cluster that a CRD or an outline defines.
    pub(super) fn declared_catalog(&self, scenario: &Scenario) -> Result<Catalog, Diagnostic> {
        let mut catalog = if scenario.release.is_openshift() {
            self.openshift.clone()
        } else {
            Catalog::new()
        };
        learn_all(
            &mut catalog,
            scenario
                .packages()
                .into_iter()
                .filter_map(outlines::of_package)
                .flatten(),
        );
        scenario
            .dump
            .iter()
            .flat_map(|dump| dump.snapshot.definitions())
            .for_each(|it| catalog.learn(it));
        for (index, used) in scenario.components.iter().enumerate() {
            if scenario.components[..index]
                .iter()
                .any(|earlier| earlier.name() == used.name())
            {
                return Err(used
                    .node()
                    .error(format!("the component `{}` is given twice", used.name())));
            }
            let mut definitions = Definitions::default();
            for release in scenario.releases().chain(used.version_releases().cloned()) {
                used.objects(self.registered, &release)?
                    .into_iter()
                    .for_each(|object| definitions.add(object));
            }
            definitions
                .iter()
                .for_each(|definition| catalog.learn(definition));
        }
        let outside = scenario
            .outside_programs()
            .flat_map(|program| &program.manifests);
        let applied = scenario.steps.iter().flat_map(|step| step.action.objects());
        scenario
            .day0
            .iter()
            .chain(outside)
            .chain(applied)
            .for_each(|manifest| catalog.learn(&manifest.object));
        Ok(catalog)
    }
}

fn learn_all(catalog: &mut Catalog, crds: impl IntoIterator<Item = CustomResourceDefinition>) {
    for crd in crds {
        catalog.learn_json(&serde_json::to_vec(&crd).expect("a CRD is plain data"));
    }
}

impl Known<'_> {
    fn resource_of(&self, manifest: &Manifest) -> Result<Option<Arc<ServedKind>>, Diagnostic> {
        if is_deferred(manifest.kind()) {
            Ok(None)
        } else {
            self.tolerating(self.catalog.of_manifest(manifest))
        }
    }

    /// Whether each custom kind keeps one schema through the run, which is then the one that the
    /// catalog has.
    fn has_lasting_definitions(&self) -> bool {
        let is_definition =
            |resource: Arc<ServedKind>| resource.id.plural == "customresourcedefinitions";
        let mut targets = self
            .scenario
            .steps
            .iter()
            .flat_map(|step| step.action.targets());
        let changes_one = targets.any(|selection| {
            self.catalog
                .of_selection(selection)
                .is_ok_and(is_definition)
        });
        let mut definitions = self
            .scenario
            .manifests()
            .filter(|it| self.catalog.of_manifest(it).is_ok_and(is_definition));
        let mut names = BTreeSet::new();
        let repeats_one =
            definitions.any(|definition| !names.insert(definition.field("/metadata/name")));
        !self.foreign_kinds && !changes_one && !repeats_one
    }

    /// A note for each field of a Day-0 manifest that does not fit its schema. The installer drops
    /// an unknown field in silence, and retries an invalid object until its time is up. A scenario
    /// may be about just that, so these are no mistakes.
    fn day0_misfits(&self) -> Vec<String> {
        let known = self
            .scenario
            .day0
            .iter()
            .filter_map(|it| Some((it, self.catalog.of_manifest(it).ok()?)));
        let note = |misfit: Diagnostic| {
            let site = misfit
                .place
                .as_ref()
                .map(|place| place.site())
                .unwrap_or_default();
            format!("{}:{}: {}", site.file, site.line, misfit.one_line())
        };
        known
            .flat_map(|(manifest, resource)| misfits(manifest, &resource))
            .map(note)
            .collect()
    }

    /// Passes over an unknown kind, if something that the scenario does not show may bring it. The
    /// run then finds out.
    fn tolerating<T>(&self, found: Result<T, Diagnostic>) -> Result<Option<T>, Diagnostic> {
        if self.foreign_kinds {
            Ok(found.ok())
        } else {
            found.map(Some)
        }
    }

    fn resource(&self, selection: &Selection) -> Result<Option<Arc<ServedKind>>, Diagnostic> {
        if is_deferred(&selection.kind) {
            Ok(None)
        } else {
            self.tolerating(self.catalog.of_selection(selection))
        }
    }

    /// Warns of a `namespace` on a kind that has none.
    fn idle_namespace(&self, selection: &Selection) -> Option<Warning> {
        let written = selection
            .node
            .get("namespace")
            .filter(|namespace| namespace.text() != Some("*"))?;
        let resource = self
            .catalog
            .of_selection(selection)
            .ok()
            .filter(|resource| !resource.has_namespaces())?;
        let message = format!(
            "`namespace` selects nothing here, as a {} is in no namespace",
            resource.kind
        );
        Some(Warning::new(WarningKind::Unused, written, message))
    }

    /// Warns of a step's `namespace` that has no effect: in its selection, or beside objects that
    /// all name another or have none.
    fn idle_namespace_in(&self, step: &Step) -> Option<Warning> {
        if let Action::Expect { check, .. } = &step.action {
            return self.idle_namespace(&check.selection);
        }
        let Some(written) = step.node.get("namespace") else {
            return step
                .action
                .targets()
                .iter()
                .find_map(|selection| self.idle_namespace(selection));
        };
        let is_namespaced =
            |found: Result<Arc<ServedKind>, _>| !found.is_ok_and(|resource| !resource.namespaced);
        let of_objects = step.action.objects().iter().map(|manifest| {
            let own = Some(manifest.field("/metadata/namespace")).filter(|own| !own.is_empty());
            (own, is_namespaced(self.catalog.of_manifest(manifest)))
        });
        let of_targets = step.action.targets().iter();
        let of_targets = of_targets.map(|it| {
            (
                it.namespace.as_deref(),
                is_namespaced(self.catalog.of_selection(it)),
            )
        });
        let takes_it = |(own, is_namespaced): (Option<&str>, bool)| {
            is_namespaced && (own.is_none() || own == written.text())
        };
        let message = "`namespace` has no effect: each object here names another, or is in none";
        (!of_objects.chain(of_targets).any(takes_it))
            .then(|| Warning::new(WarningKind::Unused, written, message))
    }

    fn check(&self, check: &Check) -> Result<(), Diagnostic> {
        self.resource(&check.selection)?
            .map_or(Ok(()), |resource| check.validate(&resource))
    }

    fn step(&self, action: &Action, node: &Node) -> Result<(), Diagnostic> {
        for selection in action.targets() {
            let Some(resource) = self.resource(selection)? else {
                continue;
            };
            let place = selection.node.near("resource");
            let is_node = resource.id.is("", "nodes");
            match action {
                Action::Reboot(_) if is_node || resource.id.plural == "hosts" => {
                    self.machine(selection.name.as_deref(), place)?
                }
                Action::Reboot(_) => return Err(place.error("only nodes can be rebooted")),
                Action::Taint { .. } if !is_node => {
                    return Err(place.error("only nodes have taints"));
                }
                _ if resource.is_read_only() => {
                    return Err(place.error(format!("`{}` is read-only", resource.id)));
                }
                _ => {}
            }
            selection.validate(&resource)?;
        }
        match action {
            Action::Expect { check, .. } => self.check(check),
            Action::Fault(fault) => self.fault(fault, node.near("fault")),
            Action::Mock(replaced) => {
                let node = node.near("mock");
                let declared = self.scenario.mocks.keys().map(String::as_str);
                match replaced.keys().find(|name| {
                    !declared
                        .clone()
                        .any(|its| mock::host(its) == mock::host(name))
                }) {
                    Some(name) => Err(node
                        .key_error(name, format!("`{name}` is not under `mocks`"))
                        .suggest(name, declared)),
                    None => validate_mocks(replaced, node),
                }
            }
            // The objects and the targets of these have been checked, and they name nothing else in
            // the cluster.
            Action::Apply { .. }
            | Action::Create { .. }
            | Action::Patch { .. }
            | Action::Taint { .. }
            | Action::Delete { .. }
            | Action::Reboot(_) => Ok(()),
            // The platform and the machines are checked when the scenario is compiled.
            Action::Upgrade { .. } | Action::Join(_) | Action::Leave(_) | Action::Install => Ok(()),
            Action::Sleep(_) | Action::Settle { .. } | Action::Script { .. } => Ok(()),
        }
    }

    fn fault(&self, fault: &FaultSpec, node: &Node) -> Result<(), Diagnostic> {
        self.machine(fault.node.as_deref(), node.near("node"))?;
        if let Some(word) = &fault.resource {
            self.tolerating(
                self.catalog
                    .plural_of(word)
                    .map_err(|error| error.at(&node.near("resource").place)),
            )?;
        }
        let crashes = matches!(
            fault.kind,
            FaultType::Crash | FaultType::CrashBeforeWrite | FaultType::CrashAfterWrite
        );
        let built_in = if self.scenario.release.is_openshift() {
            Cluster::BUILT_IN_COMPONENTS
        } else {
            &[]
        };
        let components = self.scenario.actors().chain(built_in.iter().copied());
        match fault.component.as_deref() {
            Some(name) if crashes && !components.clone().any(|its| its == name) => Err(node
                .near("component")
                .error(format!("`{name}` is no component, so it cannot crash"))
                .suggest(name, components)),
            _ => Ok(()),
        }
    }

    fn machine(&self, name: Option<&str>, node: &Node) -> Result<(), Diagnostic> {
        let Some(name) = name.filter(|name| !is_deferred(name)) else {
            return Ok(());
        };
        let names = self.scenario.node_names();
        if names.iter().any(|its| its == name) {
            return Ok(());
        }
        Err(node
            .error(format!("the cluster has no node `{name}`"))
            .suggest(name, names.iter().map(String::as_str)))
    }
}

fn validate_mocks(declared: &Mocks, node: &Node) -> Result<(), Diagnostic> {
    for (name, rules) in declared {
        if name.is_empty()
            || !name
                .chars()
                .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c))
        {
            return Err(node.key_error(
                name,
                "a mock's name is a host name: small letters, digits and `-`",
            ));
        }
        for (rule, written) in rules.iter().zip(node.near(name).items()) {
            rule.compile()
                .map(drop)
                .map_err(|cause| written.error(cause))?;
        }
    }
    Ok(())
}

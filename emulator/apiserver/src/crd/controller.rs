//! The life of a definition: accepting its names, serving it, and removing its objects with it.
//!
//! Each write to a definition runs [`definition_written`], which takes the next step from what is
//! stored.
//!
//! Upstream: `k8s.io/apiextensions-apiserver/pkg/controller/status/naming_controller.go`,
//! `k8s.io/apiextensions-apiserver/pkg/controller/establish/establishing_controller.go`,
//! `k8s.io/apiextensions-apiserver/pkg/controller/finalizer/crd_finalizer.go`.
//!
//! Differences: The real server does this in background controllers. Here it happens before the
//! write returns.

use std::sync::Arc;

use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::DEFINITIONS;
use super::approval::Approval;
use super::definition::bundle_problem;
use crate::aggregation::{API_SERVICES, local_service_status};
use crate::call::Call;
use crate::helpers::{set_condition, set_deadline, storage_version};
use crate::json::{self, Json};
use crate::registry::{
    Definition, Kind, KindSchema, ServedResource, Subresource, api_version, stored_as, version_rank,
};
use crate::schema::custom::CustomVersion;
use crate::state::Server;
use crate::status::Result;
use crate::store::{ChangeKind, Stored};

/// Says whether another resource of the group has a name.
type IsTaken<'a> = &'a dyn Fn(&str) -> bool;

const FINALIZER: &str = "customresourcecleanup.apiextensions.k8s.io";

const VERBS: [&str; 8] = [
    "delete",
    "deletecollection",
    "get",
    "list",
    "patch",
    "create",
    "update",
    "watch",
];

pub(crate) fn prepare(_: &Call, definition: &mut Value, _: Option<&Value>) -> Result<()> {
    note_storage_version(definition);
    Ok(())
}

/// Adds the current storage version to `status.storedVersions`.
pub(crate) fn note_storage_version(definition: &mut Value) {
    if let Some(version) = storage_version(definition).map(str::to_owned)
        && !definition.lists("status.storedVersions", &version)
    {
        definition.push("status.storedVersions", version);
    }
}

fn condition(of_type: &str, holds: bool, reason: &str, message: &str) -> Value {
    json!({
        "type": of_type,
        "status": if holds { "True" } else { "False" },
        "reason": reason,
        "message": message
    })
}

/// Marks a definition as terminating, with the finalizer that keeps it until its objects are gone.
pub(crate) fn begin_deletion(definition: &mut Value, now: &str) {
    definition.set("metadata.deletionTimestamp", now);
    if !definition.lists("metadata.finalizers", FINALIZER) {
        definition.push("metadata.finalizers", FINALIZER);
    }
    let message =
        "CustomResourceDefinition marked for deletion; CustomResource deletion will begin soon";
    set_condition(
        definition,
        condition("Terminating", true, "InstanceDeletionPending", message),
        now,
    );
}

pub(crate) fn refuse_while_terminating(
    call: &Call,
    _: &mut Value,
    old: Option<&Value>,
) -> Result<()> {
    if old.is_some() {
        return Ok(());
    }
    let definition = call.server.get(DEFINITIONS, "", &call.resource.collection);
    if definition.is_some_and(|definition| !definition.terminating) {
        return Ok(());
    }
    Err(call
        .subject()
        .forbidden("create not allowed while custom resource definition is terminating"))
}

pub(crate) fn object_written(
    server: &Server,
    resource: &ServedResource,
    change: ChangeKind,
    _: &Arc<Stored>,
) {
    if change == ChangeKind::Deleted {
        let _turn = server.controllers.lock();
        finish_deletion(server, &resource.collection);
    }
}

/// Brings a definition's status, and what the server serves, in line with the definition as it is
/// stored.
pub(crate) fn definition_written(
    server: &Server,
    _: &ServedResource,
    _: ChangeKind,
    written: &Arc<Stored>,
) {
    let _turn = server.controllers.lock();
    let name = written.name();
    let Some(stored) = server.get(DEFINITIONS, "", name) else {
        withdraw(server, name);
        // The names of the deleted definition are free for another in its group that was waiting
        // for them.
        let group = |name: &str| name.split_once('.').map(|(_, group)| group.to_owned());
        for other in server
            .all(DEFINITIONS, "")
            .iter()
            .filter(|other| group(other.name()) == group(name))
        {
            definition_written(server, stored_as(DEFINITIONS), ChangeKind::Modified, other);
        }
        return;
    };
    let definition = stored.value();
    let mut accepted = json!({"status": definition["status"]});
    if let Some(approval) = Approval::of(&definition) {
        let holds = matches!(approval, Approval::Approved(_));
        let conforms = condition(
            "KubernetesAPIApprovalPolicyConformant",
            holds,
            approval.reason(),
            &approval.to_string(),
        );
        set_condition(&mut accepted, conforms, &server.now());
    }
    accept_names(server, &definition, &mut accepted);
    if accepted["status"] != definition["status"] {
        // That write calls this function again, which then goes on with the new status.
        server.rewrite(stored_as(DEFINITIONS), "", name, |value| {
            value.copy_from(&accepted, "status")
        });
        return;
    }
    if ["NamesAccepted", "Established"]
        .iter()
        .any(|name| definition.condition(name)["status"] == "True")
    {
        serve(server, &definition, &VERBS);
    }
    if stored.terminating {
        delete_objects(server, name);
        finish_deletion(server, name);
    }
}

/// Sets the accepted names and the conditions in the status of `out`.
fn accept_names(server: &Server, definition: &Value, out: &mut Value) {
    let registry = server.registry.read();
    let now = server.now();
    let wanted = definition.at("spec.names");
    let neighbours = registry
        .custom
        .iter()
        .filter(|(name, _)| *name != definition.name())
        .filter_map(|(_, versions)| versions.first());
    let neighbours: Vec<_> = neighbours
        .filter(|other| other.kind.group == definition.text("spec.group"))
        .collect();
    let is_resource = |name: &str| {
        neighbours.iter().any(|other| {
            other.plural == name
                || other.singular == name
                || other.short_names.iter().any(|short| short == name)
        })
    };
    let is_kind = |name: &str| {
        neighbours
            .iter()
            .any(|other| other.kind.name == name || other.list_kind == name)
    };
    let mut conflict = None;
    let names_to_check: [(&str, &str, IsTaken); 5] = [
        ("plural", "PluralConflict", &is_resource),
        ("singular", "SingularConflict", &is_resource),
        ("shortNames", "ShortNamesConflict", &is_resource),
        ("kind", "KindConflict", &is_kind),
        ("listKind", "ListKindConflict", &is_kind),
    ];
    for (key, reason, is_taken) in names_to_check {
        // `shortNames` is a list, and the others are single names.
        let mut names = wanted.texts(key).chain(wanted[key].as_str());
        match names.find(|name| is_taken(name)) {
            Some(name) => {
                conflict = Some(condition(
                    "NamesAccepted",
                    false,
                    reason,
                    &format!("{name:?} is already in use"),
                ))
            }
            None => out["status"]["acceptedNames"].copy_from(wanted, key),
        }
    }
    out["status"]["acceptedNames"].copy_from(wanted, "categories");
    let established = established_condition(definition, conflict.is_some());
    let accepted = conflict
        .unwrap_or_else(|| condition("NamesAccepted", true, "NoConflicts", "no conflicts found"));
    set_condition(out, accepted, &now);
    set_condition(out, established, &now);
}

/// A definition that is established stays so, whatever goes wrong later.
fn established_condition(definition: &Value, has_conflict: bool) -> Value {
    let is_established = definition.condition("Established")["status"] == "True";
    if !is_established && has_conflict {
        condition(
            "Established",
            false,
            "NotAccepted",
            "not all names are accepted",
        )
    } else if !is_established && bundle_problem(definition).is_some() {
        condition(
            "Established",
            false,
            "InvalidCABundle",
            "The conversion webhook CABundle is invalid",
        )
    } else {
        condition(
            "Established",
            true,
            "InitialNamesAccepted",
            "the initial names have been accepted",
        )
    }
}

/// Serves a definition that is not stored, and whose objects no client may write.
pub(crate) fn serve_read_only(server: &Server, mut definition: Value) {
    let mut accepted = json!({"status": {}});
    accept_names(server, &definition, &mut accepted);
    definition.copy_from(&accepted, "status");
    serve(server, &definition, &["get", "list", "watch"]);
}

/// Puts the served versions of a definition into the registry, unless they are there already.
/// Replacing them ends their watches.
fn serve(server: &Server, definition: &Value, verbs: &[&str]) {
    let name = definition.name();
    let names = definition.at("status.acceptedNames");
    let group = definition.text("spec.group");
    let uid = definition.text("metadata.uid");
    let generation = definition.int("metadata.generation");
    let mut registry = server.registry.write();
    let served = registry
        .custom
        .get(name)
        .and_then(|versions| versions.first()?.definition.as_ref());
    if served.is_some_and(|served| {
        served.uid == uid && served.generation == generation && served.names == *names
    }) {
        return;
    }
    let mut versions = Vec::new();
    for version in definition.list("spec.versions") {
        registry.last_schema_id += 1;
        let schema = KindSchema::Custom(Box::new(CustomVersion::new(
            version.clone(),
            deprecation(definition, version),
        )));
        let api_version = api_version(group, version.text("name"));
        versions.push((
            version,
            Kind::new(
                &api_version,
                names.text("kind"),
                schema,
                registry.last_schema_id,
            ),
        ));
    }
    let Some((_, storage)) = versions.iter().find(|(version, _)| version.flag("storage")) else {
        return;
    };
    let webhook = definition.at("spec.conversion.webhook").clone();
    let shared = Arc::new(Definition {
        uid: uid.to_owned(),
        generation,
        names: names.clone(),
        is_established: definition.condition("Established")["status"] == "True",
        storage: storage.clone(),
        versions: versions.iter().map(|(_, kind)| kind.clone()).collect(),
        webhook,
    });
    let resources = versions
        .iter()
        .filter(|(version, _)| version.flag("served"));
    let resources: Vec<_> = resources
        .map(|(version, kind)| Arc::new(resource(definition, version, kind, &shared, verbs)))
        .collect();
    let replaced = registry.custom.insert(name.to_owned(), resources.clone());
    drop(registry);
    if replaced.is_some() {
        server.store.lock().collection(name).close_watches();
    }
    sync_api_services(server, replaced.iter().flatten().chain(&resources));
}

fn resource(
    definition: &Value,
    version: &Value,
    kind: &Arc<Kind>,
    shared: &Arc<Definition>,
    verbs: &[&str],
) -> ServedResource {
    let strings = |list: &[&str]| list.iter().map(|text| (*text).to_owned()).collect();
    let scale = stored_as("deployments.apps")
        .subresource("scale")
        .map(|scale| &scale.kind);
    let subresources = [("status", Some(kind)), ("scale", scale)]
        .into_iter()
        .filter_map(|(name, kind)| {
            version["subresources"].get(name)?;
            Some(Subresource {
                name: name.to_owned(),
                kind: kind?.clone(),
                verbs: strings(&["get", "patch", "update"]),
            })
        });
    let names = &shared.names;
    let stored_kind = format!("{}/{}/{}", kind.group, shared.storage.version, kind.name);
    let hash = digest(&SHA256, stored_kind.as_bytes());
    ServedResource {
        kind: kind.clone(),
        plural: names.text("plural").to_owned(),
        singular: names.text("singular").to_owned(),
        list_kind: names.text("listKind").to_owned(),
        namespaced: definition.text("spec.scope") == "Namespaced",
        verbs: strings(verbs),
        short_names: names.texts("shortNames").map(str::to_owned).collect(),
        categories: names.texts("categories").map(str::to_owned).collect(),
        storage_version_hash: json::encode_base64(&hash.as_ref()[..8]),
        subresources: subresources.collect(),
        collection: definition.name().to_owned(),
        definition: Some(shared.clone()),
    }
}

/// The warning for requests in a deprecated version. The default one recommends the best current
/// version, if that ranks higher.
fn deprecation(definition: &Value, version: &Value) -> Option<String> {
    if !version.flag("deprecated") || version.has("deprecationWarning") {
        return version["deprecationWarning"].as_str().map(str::to_owned);
    }
    let describe = |name| {
        format!(
            "{}/{name} {}",
            definition.text("spec.group"),
            definition.text("spec.names.kind")
        )
    };
    let current = definition
        .list("spec.versions")
        .iter()
        .filter(|other| other.flag("served") && !other.flag("deprecated"));
    let name = version.text("name");
    let best = current
        .map(|other| other.text("name"))
        .min_by_key(|name| version_rank(name));
    Some(match best {
        Some(best) if version_rank(best) < version_rank(name) => {
            format!("{} is deprecated; use {}", describe(name), describe(best))
        }
        _ => format!("{} is deprecated", describe(name)),
    })
}

fn withdraw(server: &Server, name: &str) {
    let withdrawn = server.registry.write().custom.remove(name);
    server.store.lock().collection(name).close_watches();
    sync_api_services(server, withdrawn.iter().flatten());
}

/// Adds or removes the APIService of each touched group and version, so that just the served ones
/// have one.
fn sync_api_services<'a>(server: &Server, touched: impl Iterator<Item = &'a Arc<ServedResource>>) {
    for Kind {
        group,
        version,
        api_version,
        ..
    } in touched.map(|resource| &*resource.kind)
    {
        let name = format!("{version}.{group}");
        let is_served = server
            .registry
            .read()
            .all()
            .any(|resource| resource.kind.api_version == *api_version);
        if !is_served {
            server.remove(stored_as(API_SERVICES), "", &name);
        } else if server.get(API_SERVICES, "", &name).is_none() {
            let service = json!({
                "metadata": {
                    "name": name,
                    "labels": {"kube-aggregator.kubernetes.io/automanaged": "true"}
                },
                "spec": {
                    "group": group,
                    "version": version,
                    "groupPriorityMinimum": 1000,
                    "versionPriority": 100
                },
                "status": local_service_status(server),
            });
            server.insert(API_SERVICES, service);
        }
    }
}

fn delete_objects(server: &Server, name: &str) {
    let Some(resource) = server
        .registry
        .read()
        .custom
        .get(name)
        .and_then(|versions| versions.first().cloned())
    else {
        return;
    };
    for object in server.all(name, "") {
        if object.value().has("metadata.finalizers") {
            server.rewrite(&resource, object.namespace(), object.name(), |value| {
                set_deadline(value, server.clock.now(), 0)
            });
        } else {
            server.remove(&resource, object.namespace(), object.name());
        }
    }
}

/// Lets a terminating definition go once its last object has.
fn finish_deletion(server: &Server, name: &str) {
    let Some(stored) = server
        .get(DEFINITIONS, "", name)
        .filter(|stored| stored.terminating)
    else {
        return;
    };
    if server.store.lock().all(name, "").next().is_some() {
        return;
    }
    if stored
        .value()
        .texts("metadata.finalizers")
        .all(|finalizer| finalizer == FINALIZER)
    {
        server.remove(stored_as(DEFINITIONS), "", name);
    } else {
        server.rewrite(stored_as(DEFINITIONS), "", name, |definition| {
            definition.retain("metadata.finalizers", |finalizer| finalizer != FINALIZER);
            set_condition(
                definition,
                condition(
                    "Terminating",
                    false,
                    "InstanceDeletionCompleted",
                    "removed all instances",
                ),
                &server.now(),
            );
        });
    }
}

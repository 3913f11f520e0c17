//! The life of a definition: accepting its names, serving it, and removing its objects with it.
//!
//! The real server does this in background controllers. Here it happens before the write returns.

use std::sync::Arc;

use serde_json::{Value, json};

use super::approval::Approval;
use super::definition::bundle_problem;
use super::{DEFINITIONS, Definition, Version, storage_version};
use crate::json::Json;
use crate::kinds::{EVERYTHING, PLAIN, Rules, set_condition};
use crate::registry::{Kind, KindSchema, Resource, Subresource, api_version, stored_as};
use crate::rest::Call;
use crate::rest::delete::set_deadline;
use crate::server::Server;
use crate::status::Result;
use crate::store::{ChangeKind, Stored};

const FINALIZER: &str = "customresourcecleanup.apiextensions.k8s.io";
const API_SERVICES: &str = "apiservices.apiregistration.k8s.io";

const ESTABLISHED: (bool, &str, &str) = (true, "InitialNamesAccepted", "the initial names have been accepted");

const VERBS: [&str; 8] = ["delete", "deletecollection", "get", "list", "patch", "create", "update", "watch"];
const RULES: Rules = Rules {
    generation: &[EVERYTHING],
    status_keeps: &[EVERYTHING],
    update_needs_version: true,
    prepare: refuse_while_terminating,
    after_write: object_written,
    ..PLAIN
};

pub(crate) fn prepare(_: &Call, definition: &mut Value, _: Option<&Value>) -> Result<()> {
    note_storage_version(definition);
    Ok(())
}

pub(crate) fn note_storage_version(definition: &mut Value) {
    if let Some(version) = storage_version(definition).map(str::to_owned)
        && !definition.lists("status.storedVersions", &version)
    {
        definition.push("status.storedVersions", version);
    }
}

fn condition(of_type: &str, holds: bool, reason: &str, message: &str) -> Value {
    json!({"type": of_type, "status": if holds { "True" } else { "False" }, "reason": reason, "message": message})
}

pub(crate) fn begin_deletion(definition: &mut Value, now: &str) {
    definition.set("metadata.deletionTimestamp", now);
    if !definition.lists("metadata.finalizers", FINALIZER) {
        definition.push("metadata.finalizers", FINALIZER);
    }
    let message = "CustomResourceDefinition marked for deletion; CustomResource deletion will begin soon";
    set_condition(definition, condition("Terminating", true, "InstanceDeletionPending", message), now);
}

fn refuse_while_terminating(call: &Call, _: &mut Value, old: Option<&Value>) -> Result<()> {
    if old.is_some()
        || call.server.get(DEFINITIONS, "", &call.resource.collection).is_some_and(|stored| !stored.terminating)
    {
        return Ok(());
    }
    Err(call.subject().forbidden("create not allowed while custom resource definition is terminating"))
}

fn object_written(server: &Server, resource: &Resource, change: ChangeKind, _: &Arc<Stored>) {
    if change == ChangeKind::Deleted {
        let _turn = server.controllers.lock();
        finish_deletion(server, &resource.collection);
    }
}

pub(crate) fn definition_written(server: &Server, _: &Resource, _: ChangeKind, written: &Arc<Stored>) {
    let _turn = server.controllers.lock();
    let name = written.name();
    let Some(stored) = server.get(DEFINITIONS, "", name) else {
        withdraw(server, name);
        // Its names are free now for a definition that was waiting for them.
        let group = |name: &str| name.split_once('.').map(|(_, group)| group.to_owned());
        for other in server.all(DEFINITIONS, "").iter().filter(|other| group(other.name()) == group(name)) {
            definition_written(server, stored_as(DEFINITIONS), ChangeKind::Modified, other);
        }
        return;
    };
    let definition = stored.value();
    let mut accepted = json!({"status": definition["status"]});
    if let Some(approval) = Approval::of(&definition) {
        let holds = matches!(approval, Approval::Approved(_));
        let conforms =
            condition("KubernetesAPIApprovalPolicyConformant", holds, approval.reason(), &approval.to_string());
        set_condition(&mut accepted, conforms, &server.now());
    }
    accept_names(server, &definition, &mut accepted);
    if accepted["status"] != definition["status"] {
        // That write comes back here.
        server.rewrite(stored_as(DEFINITIONS), "", name, |value| value.copy_from(&accepted, "status"));
        return;
    }
    if ["NamesAccepted", "Established"].iter().any(|name| definition.condition(name)["status"] == "True") {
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
    let neighbours: Vec<_> = neighbours.filter(|other| other.kind.group == definition.text("spec.group")).collect();
    let is_resource = |name: &str| {
        neighbours.iter().any(|other| {
            other.plural == name || other.singular == name || other.short_names.iter().any(|short| short == name)
        })
    };
    let is_kind = |name: &str| neighbours.iter().any(|other| other.kind.name == name || other.list_kind == name);
    let mut conflict = None;
    for (key, reason) in [
        ("plural", "Plural"),
        ("singular", "Singular"),
        ("shortNames", "ShortNames"),
        ("kind", "Kind"),
        ("listKind", "ListKind"),
    ] {
        let mut names = wanted.texts(key).chain(wanted[key].as_str());
        match names.find(|name| if reason.ends_with("Kind") { is_kind(name) } else { is_resource(name) }) {
            Some(name) => {
                conflict = Some(condition(
                    "NamesAccepted",
                    false,
                    &format!("{reason}Conflict"),
                    &format!("{name:?} is already in use"),
                ))
            }
            None => out["status"]["acceptedNames"].copy_from(wanted, key),
        }
    }
    out["status"]["acceptedNames"].copy_from(wanted, "categories");
    let (established, reason, message) = match () {
        () if definition.condition("Established")["status"] == "True" => ESTABLISHED,
        () if conflict.is_some() => (false, "NotAccepted", "not all names are accepted"),
        () if bundle_problem(definition).is_some() => {
            (false, "InvalidCABundle", "The conversion webhook CABundle is invalid")
        }
        () => ESTABLISHED,
    };
    set_condition(
        out,
        conflict.unwrap_or_else(|| condition("NamesAccepted", true, "NoConflicts", "no conflicts found")),
        &now,
    );
    set_condition(out, condition("Established", established, reason, message), &now);
}

/// Serves a definition that is not stored, and whose objects no client may write.
pub(crate) fn serve_read_only(server: &Server, mut definition: Value) {
    let mut accepted = json!({"status": {}});
    accept_names(server, &definition, &mut accepted);
    definition.copy_from(&accepted, "status");
    serve(server, &definition, &["get", "list", "watch"]);
}

fn serve(server: &Server, definition: &Value, verbs: &[&str]) {
    let name = definition.name();
    let names = definition.at("status.acceptedNames");
    let group = definition.text("spec.group");
    let uid = definition.text("metadata.uid");
    let generation = definition.int("metadata.generation");
    let mut registry = server.registry.write();
    let served = registry.custom.get(name).and_then(|versions| versions.first()?.definition.as_ref());
    if served.is_some_and(|served| served.uid == uid && served.generation == generation && served.names == *names) {
        return;
    }
    let versions = definition.list("spec.versions").iter().map(|version| {
        registry.last_schema_id += 1;
        let schema = KindSchema::Custom(Box::new(Version::new(version.clone(), deprecation(definition, version))));
        (
            version,
            Kind::new(&api_version(group, version.text("name")), names.text("kind"), schema, registry.last_schema_id),
        )
    });
    let versions: Vec<_> = versions.collect();
    let Some((_, storage)) = versions.iter().find(|(version, _)| version.flag("storage")) else { return };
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
    let resources = versions.iter().filter(|(version, _)| version.flag("served"));
    let resources: Vec<_> =
        resources.map(|(version, kind)| Arc::new(resource(definition, version, kind, &shared, verbs))).collect();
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
) -> Resource {
    let strings = |list: &[&str]| list.iter().map(|text| (*text).to_owned()).collect();
    let scale = stored_as("deployments.apps").subresource("scale").map(|scale| &scale.kind);
    let subresources = [("status", Some(kind)), ("scale", scale)].into_iter().filter_map(|(name, kind)| {
        version["subresources"].get(name)?;
        Some(Subresource { name: name.to_owned(), kind: kind?.clone(), verbs: strings(&["get", "patch", "update"]) })
    });
    let names = &shared.names;
    let stored_as = format!("{}/{}/{}", kind.group, shared.storage.version, kind.name);
    Resource {
        kind: kind.clone(),
        plural: names.text("plural").to_owned(),
        singular: names.text("singular").to_owned(),
        list_kind: names.text("listKind").to_owned(),
        namespaced: definition.text("spec.scope") == "Namespaced",
        verbs: strings(verbs),
        short_names: names.texts("shortNames").map(str::to_owned).collect(),
        categories: names.texts("categories").map(str::to_owned).collect(),
        storage_version_hash: crate::json::encode_base64(
            &ring::digest::digest(&ring::digest::SHA256, stored_as.as_bytes()).as_ref()[..8],
        ),
        subresources: subresources.collect(),
        collection: definition.name().to_owned(),
        rules: RULES,
        definition: Some(shared.clone()),
    }
}

fn deprecation(definition: &Value, version: &Value) -> Option<String> {
    if !version.flag("deprecated") || version.has("deprecationWarning") {
        return version["deprecationWarning"].as_str().map(str::to_owned);
    }
    let describe = |name| format!("{}/{name} {}", definition.text("spec.group"), definition.text("spec.names.kind"));
    let current =
        definition.list("spec.versions").iter().filter(|other| other.flag("served") && !other.flag("deprecated"));
    let rank = crate::discovery::version_rank;
    let name = version.text("name");
    let best =
        current.map(|other| other.text("name")).min_by_key(|name| rank(name)).filter(|best| rank(best) < rank(name));
    Some(format!(
        "{} is deprecated{}",
        describe(name),
        best.map(|best| format!("; use {}", describe(best))).unwrap_or_default()
    ))
}

fn withdraw(server: &Server, name: &str) {
    let withdrawn = server.registry.write().custom.remove(name);
    server.store.lock().collection(name).close_watches();
    sync_api_services(server, withdrawn.iter().flatten());
}

/// Each served group and version has an APIService.
fn sync_api_services<'a>(server: &Server, touched: impl Iterator<Item = &'a Arc<Resource>>) {
    for Kind { group, version, api_version, .. } in touched.map(|resource| &*resource.kind) {
        let name = format!("{version}.{group}");
        let is_served = server.registry.read().all().any(|resource| resource.kind.api_version == *api_version);
        if !is_served {
            server.remove(stored_as(API_SERVICES), "", &name);
        } else if server.get(API_SERVICES, "", &name).is_none() {
            let service = json!({
                "metadata": {"name": name, "labels": {"kube-aggregator.kubernetes.io/automanaged": "true"}},
                "spec": {"group": group, "version": version, "groupPriorityMinimum": 1000, "versionPriority": 100},
                "status": crate::bootstrap::local_service_status(server),
            });
            server.insert(API_SERVICES, service);
        }
    }
}

fn delete_objects(server: &Server, name: &str) {
    let Some(resource) = server.registry.read().custom.get(name).and_then(|versions| versions.first().cloned()) else {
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
    let Some(stored) = server.get(DEFINITIONS, "", name).filter(|stored| stored.terminating) else { return };
    if server.store.lock().all(name, "").next().is_some() {
        return;
    }
    if stored.value().texts("metadata.finalizers").all(|finalizer| finalizer == FINALIZER) {
        server.remove(stored_as(DEFINITIONS), "", name);
    } else {
        server.rewrite(stored_as(DEFINITIONS), "", name, |definition| {
            definition.retain("metadata.finalizers", |finalizer| finalizer != FINALIZER);
            set_condition(
                definition,
                condition("Terminating", false, "InstanceDeletionCompleted", "removed all instances"),
                &server.now(),
            );
        });
    }
}

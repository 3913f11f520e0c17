//! Adds a stand-in for each object that pods need and the dump lacks.
//!
//! Without them a pod could not come back after a drain or a reboot. A stand-in has the keys that
//! pods name, with empty values, and an annotation that says what it is. What only pods that never
//! started ask for may really be missing, and gets none.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{
    ConfigMap, KeyToPath, Namespace, PersistentVolume, PersistentVolumeClaim, Pod, PodSpec, Secret,
    ServiceAccount,
};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use serde_json::{Value, json};

use super::{Found, Objects, Remarks};

use crate::machinery::meta::Meta;
use crate::machinery::typed;
use crate::machinery::{Key, Object};
use crate::pod::{self, PodExt};
use crate::well_known::{ACCOUNT_NAME, ACCOUNT_UID, BIND_COMPLETED};

/// The annotation of a stand-in.
pub const STAND_IN: &str = "kubestage.io/stand-in";
/// Where the workloads of each API group keep the spec of their pods.
const TEMPLATES: [(&str, &str); 3] = [
    ("apps", "/spec/template/spec"),
    ("", "/spec/template/spec"),
    ("batch", "/spec/jobTemplate/spec/template/spec"),
];
/// The API server or a controller makes these itself, so they need no stand-ins.
const OWN_NAMESPACES: [&str; 4] = ["default", "kube-node-lease", "kube-public", "kube-system"];
const OWN_PRIORITY_CLASSES: [&str; 2] = ["system-cluster-critical", "system-node-critical"];
const OWN_CONFIG_MAP: &str = "kube-root-ca.crt";

/// The keys that are asked for, by the object that should have them.
type Keys = BTreeMap<Key, BTreeSet<String>>;

/// What some pods refer to.
#[derive(Default)]
struct Needs {
    secrets: Keys,
    config_maps: Keys,
    accounts: BTreeSet<Key>,
    /// Each with its value, if a pod shows that.
    priority_classes: BTreeMap<String, Option<i32>>,
    runtime_classes: BTreeSet<String>,
}

pub(super) fn add_stand_ins(
    objects: &mut Objects,
    pods: &[Pod],
    found: &BTreeMap<String, Found>,
    remarks: &mut Remarks,
) {
    let needs = needs_of(objects, pods, found);
    let mut adder = Adder {
        objects,
        added: BTreeMap::new(),
    };
    let empty_values = |keys: &BTreeSet<String>| json!({"data": keys.iter().map(|key| (key, "")).collect::<Value>()});
    for (key, keys) in &needs.secrets {
        adder.add::<Secret>(key, empty_values(keys));
    }
    for (key, keys) in needs
        .config_maps
        .iter()
        .filter(|(key, _)| key.name() != OWN_CONFIG_MAP)
    {
        adder.add::<ConfigMap>(key, empty_values(keys));
    }
    adder.add_accounts_of_tokens();
    for key in &needs.accounts {
        adder.add::<ServiceAccount>(key, json!({}));
    }
    for (name, value) in needs
        .priority_classes
        .iter()
        .filter(|(it, _)| !OWN_PRIORITY_CLASSES.contains(&it.as_str()))
    {
        adder.add::<PriorityClass>(
            &Key::cluster(name),
            json!({"value": value.unwrap_or_default()}),
        );
    }
    for name in &needs.runtime_classes {
        adder.add::<RuntimeClass>(&Key::cluster(name), json!({"handler": "runc"}));
    }
    adder.add_storage(pods);
    adder.add_namespaces();
    let counts = adder
        .added
        .iter()
        .map(|(kind, count)| format!("{kind} ({count})"));
    let counts = counts.collect::<Vec<_>>().join(", ");
    remarks.assume(
        "what pods need and the dump lacks exists, and is empty",
        Some(counts).filter(|it| !it.is_empty()),
    );
}

/// What the templates and the pods refer to. A Secret or a ConfigMap that a stuck, pending pod
/// names is left out, unless another pod has started with it.
fn needs_of(objects: &Objects, pods: &[Pod], found: &BTreeMap<String, Found>) -> Needs {
    let mut needs = Needs::default();
    let mut unmet = Needs::default();
    for (kind, workloads) in objects.by_kind() {
        let Some((_, pointer)) = TEMPLATES.iter().find(|(group, _)| *group == kind.group) else {
            continue;
        };
        for (key, workload) in workloads {
            let spec = workload
                .pointer(pointer)
                .and_then(|spec| typed::<PodSpec>(spec).ok());
            if let Some(spec) = &spec {
                needs.add(key.namespace(), spec);
            }
        }
    }
    let never_started =
        |pod: &&Pod| pod.phase() == "Pending" && found.get(pod.uid_str()) == Some(&Found::Stuck);
    let (waiting, others): (Vec<&Pod>, Vec<&Pod>) = pods
        .iter()
        .filter(|pod| !pod.has_ended())
        .partition(never_started);
    for pod in &waiting {
        unmet.add(pod.namespace_str(), pod.pod_spec());
    }
    needs
        .secrets
        .retain(|key, _| !unmet.secrets.contains_key(key));
    needs
        .config_maps
        .retain(|key, _| !unmet.config_maps.contains_key(key));
    for pod in &others {
        needs.add(pod.namespace_str(), pod.pod_spec());
    }
    needs
}

impl Needs {
    fn add(&mut self, namespace: &str, spec: &PodSpec) {
        let named = |name: &Option<String>| name.clone().filter(|name| !name.is_empty());
        let account = named(&spec.service_account_name).filter(|name| name != "default");
        self.accounts
            .extend(account.map(|name| Key::new(namespace, &name)));
        self.runtime_classes.extend(named(&spec.runtime_class_name));
        if let Some(class) = named(&spec.priority_class_name) {
            let value = self.priority_classes.entry(class).or_default();
            *value = value.or(spec.priority);
        }
        self.add_volumes(namespace, spec);
        self.add_variables(namespace, spec);
    }

    fn add_volumes(&mut self, namespace: &str, spec: &PodSpec) {
        let need =
            |all: &mut Keys, name: &str, optional: Option<bool>, items: &Option<Vec<KeyToPath>>| {
                require(
                    all,
                    Key::new(namespace, name),
                    optional,
                    items.iter().flatten().map(|item| &item.key),
                );
            };
        for volume in spec.volumes.iter().flatten() {
            if let Some((from, name)) = volume
                .secret
                .as_ref()
                .and_then(|it| Some((it, it.secret_name.as_ref()?)))
            {
                need(&mut self.secrets, name, from.optional, &from.items);
            }
            if let Some(from) = &volume.config_map {
                need(
                    &mut self.config_maps,
                    &from.name,
                    from.optional,
                    &from.items,
                );
            }
            for part in volume
                .projected
                .iter()
                .flat_map(|projected| projected.sources.iter().flatten())
            {
                if let Some(from) = &part.secret {
                    need(&mut self.secrets, &from.name, from.optional, &from.items);
                }
                if let Some(from) = &part.config_map {
                    need(
                        &mut self.config_maps,
                        &from.name,
                        from.optional,
                        &from.items,
                    );
                }
            }
        }
    }

    fn add_variables(&mut self, namespace: &str, spec: &PodSpec) {
        let key = |name: &str| Key::new(namespace, name);
        for (_, container) in pod::containers(spec) {
            for source in container.env_from.iter().flatten() {
                if let Some(from) = &source.secret_ref {
                    require(&mut self.secrets, key(&from.name), from.optional, None);
                }
                if let Some(from) = &source.config_map_ref {
                    require(&mut self.config_maps, key(&from.name), from.optional, None);
                }
            }
            for source in container
                .env
                .iter()
                .flatten()
                .filter_map(|variable| variable.value_from.as_ref())
            {
                if let Some(from) = &source.secret_key_ref {
                    require(
                        &mut self.secrets,
                        key(&from.name),
                        from.optional,
                        Some(&from.key),
                    );
                }
                if let Some(from) = &source.config_map_key_ref {
                    require(
                        &mut self.config_maps,
                        key(&from.name),
                        from.optional,
                        Some(&from.key),
                    );
                }
            }
        }
    }
}

/// Notes that `object` must exist with `keys`, unless the reference to it is optional.
fn require<'a>(
    all: &mut Keys,
    object: Key,
    optional: Option<bool>,
    keys: impl IntoIterator<Item = &'a String>,
) {
    if optional != Some(true) && !object.name().is_empty() {
        all.entry(object)
            .or_default()
            .extend(keys.into_iter().cloned());
    }
}

/// Adds stand-ins, and counts them.
struct Adder<'a> {
    objects: &'a mut Objects,
    /// How many of each kind.
    added: BTreeMap<String, usize>,
}

impl Adder<'_> {
    /// Adds an object with `fields`, unless the dump has it.
    fn add<K: Object>(&mut self, key: &Key, mut fields: Value) {
        if self.objects.has::<K>(key) {
            return;
        }
        fields["apiVersion"] = K::api_version(&()).into();
        fields["kind"] = K::kind(&()).into();
        fields["metadata"]["name"] = key.name().into();
        fields["metadata"]["annotations"][STAND_IN] = "true".into();
        if !key.namespace().is_empty() {
            fields["metadata"]["namespace"] = key.namespace().into();
        }
        self.objects.add(fields);
        *self.added.entry(K::kind(&()).into_owned()).or_default() += 1;
    }

    /// Adds the account of each token Secret. The token controller would delete a token whose
    /// account is gone, or has another UID than the token names.
    fn add_accounts_of_tokens(&mut self) {
        for secret in self.objects.list::<Secret>() {
            let Some(name) = secret.annotation(ACCOUNT_NAME) else {
                continue;
            };
            let fields = json!({"metadata": {"uid": secret.annotation(ACCOUNT_UID)}});
            self.add::<ServiceAccount>(&Key::new(secret.namespace_str(), name), fields);
        }
    }

    /// Adds the claims of the pods that are on nodes, and a volume for each bound claim. Any node
    /// can reach such a volume.
    fn add_storage(&mut self, pods: &[Pod]) {
        for pod in pods
            .iter()
            .filter(|pod| pod.node_name().is_some() && !pod.has_ended())
        {
            for name in pod::claim_names(pod) {
                let spec = json!({
                    "accessModes": ["ReadWriteOnce"],
                    "resources": {"requests": {"storage": "1Gi"}},
                    "volumeName": format!("{}.{name}", pod.namespace_str()),
                });
                let metadata = json!({"annotations": {BIND_COMPLETED: "yes"}});
                let claim =
                    json!({"metadata": metadata, "spec": spec, "status": {"phase": "Bound"}});
                self.add::<PersistentVolumeClaim>(&Key::new(pod.namespace_str(), &name), claim);
            }
        }
        for claim in self.objects.list::<PersistentVolumeClaim>() {
            let is_bound = claim
                .status
                .as_ref()
                .is_some_and(|status| status.phase.as_deref() == Some("Bound"));
            if !is_bound {
                continue;
            }
            let Some(spec) = &claim.spec else { continue };
            let Some(name) = &spec.volume_name else {
                continue;
            };
            let spec = json!({
                "accessModes": spec.access_modes,
                "capacity": spec.resources.as_ref().map(|resources| &resources.requests),
                "claimRef": {
                    "namespace": claim.namespace_str(),
                    "name": claim.name_str(),
                    "uid": claim.uid_str()
                },
                "csi": {"driver": "stand-in.kubestage.io", "volumeHandle": claim.uid_str()},
                "storageClassName": spec.storage_class_name,
                "volumeMode": spec.volume_mode,
            });
            self.add::<PersistentVolume>(
                &Key::cluster(name),
                json!({"spec": spec, "status": {"phase": "Bound"}}),
            );
        }
    }

    fn add_namespaces(&mut self) {
        let used = self
            .objects
            .by_kind()
            .flat_map(|(_, objects)| objects.keys().map(Key::namespace));
        let used = used.filter(|name| !name.is_empty() && !OWN_NAMESPACES.contains(name));
        for name in used.map(str::to_owned).collect::<BTreeSet<_>>() {
            let namespace = json!({
                "metadata": {"labels": {"kubernetes.io/metadata.name": name}},
                "spec": {"finalizers": ["kubernetes"]},
                "status": {"phase": "Active"},
            });
            self.add::<Namespace>(&Key::cluster(&name), namespace);
        }
    }
}

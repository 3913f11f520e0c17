//! Merges a pool's MachineConfigs into its rendered config. The bootstrap machine and the cluster both come here.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::ResourceExt;
use kubestage_openshift::ignition::Config;
use kubestage_openshift::machineconfig::{MachineConfig, MachineConfigPool, MachineConfigSpec, PoolConfiguration};
use kubestage_openshift::names;
use serde_json::{Value, json};

use super::stock::IGNITION_VERSION;
use super::{build, digest};
use crate::Release;
use kubestage_kubernetes::machinery::meta::Meta;

const OS_IMAGE: &str = "kubestage.invalid/rhcos";

/// A rendered config, and the pool's reference to it.
pub(super) struct Rendered {
    pub config: MachineConfig,
    pub configuration: PoolConfiguration,
}

/// The name depends on the merged spec alone, so undoing a change brings the old name back.
pub(super) fn render<'a>(
    pool: &MachineConfigPool,
    all: impl IntoIterator<Item = &'a MachineConfig>,
    release: &Release,
) -> Result<Rendered, String> {
    let is_rendered = |config: &MachineConfig| config.annotation(names::RELEASE_IMAGE_VERSION).is_some();
    let mut sources: Vec<_> = all.into_iter().filter(|c| !is_rendered(c) && pool.selects_config(c.labels())).collect();
    if sources.is_empty() {
        let selector = pool.spec.machine_config_selector.clone().and_then(|s| kube::core::Selector::try_from(s).ok());
        return Err(format!("no MachineConfigs found matching selector {}", selector.unwrap_or_default()));
    }
    // A custom pool's own configs come last, and so win over those it inherits.
    sources.sort_by_key(|config| (config.label(names::MACHINE_CONFIG_ROLE) != Some("worker"), config.name_any()));

    let spec = merge(&sources, release)?;
    let mut content = json!(spec);
    content.sort_all_objects();
    let name = format!("rendered-{}-{}", pool.name_str(), digest(content.to_string().as_bytes()));
    let mut config = MachineConfig::new(&name, spec);
    config.annotations_mut().insert(names::GENERATED_BY_CONTROLLER.into(), build(release));
    config.annotations_mut().insert(names::RELEASE_IMAGE_VERSION.into(), release.version().into());

    let reference = |source: &&MachineConfig| ObjectReference {
        api_version: Some("machineconfiguration.openshift.io/v1".into()),
        kind: Some("MachineConfig".into()),
        name: source.metadata.name.clone(),
        ..ObjectReference::default()
    };
    Ok(Rendered { config, configuration: PoolConfiguration { name, source: sources.iter().map(reference).collect() } })
}

fn merge(sources: &[&MachineConfig], release: &Release) -> Result<MachineConfigSpec, String> {
    let mut merged = MachineConfigSpec {
        kernel_type: "default".into(),
        os_image_url: format!("{OS_IMAGE}:{release}"),
        ..MachineConfigSpec::default()
    };
    let mut ignition = json!({});
    for source in sources {
        let spec = &source.spec;
        match spec.kernel_type.as_str() {
            "" | "default" => {}
            "realtime" | "64k-pages" => merged.kernel_type.clone_from(&spec.kernel_type),
            other => return Err(format!("kernelType={other} is invalid")),
        }
        let mut own = (spec.ignition())
            .map_err(|error| format!("parsing Ignition config failed: MachineConfig {}: {error}", source.name_str()))?;
        own.storage.files.iter_mut().for_each(|file| file.overwrite = file.overwrite.or(Some(true)));
        merge_ignition(&mut ignition, own.to_value());

        merged.kernel_arguments.extend(spec.kernel_arguments.iter().cloned());
        merged.extensions.extend(spec.extensions.iter().cloned());
        merged.fips |= spec.fips;
        for (image, own) in [
            (&mut merged.os_image_url, &spec.os_image_url),
            (&mut merged.base_os_extensions_container_image, &spec.base_os_extensions_container_image),
        ] {
            if !own.is_empty() {
                image.clone_from(own);
            }
        }
    }
    merge_ignition(&mut ignition, Config::new(IGNITION_VERSION).to_value());
    merged.config = Some(ignition);
    Ok(merged)
}

/// The later value wins field by field. List entries with the same path, name or device are one entry.
fn merge_ignition(earlier: &mut Value, later: Value) {
    match (earlier, later) {
        (Value::Object(earlier), Value::Object(later)) => {
            for (key, value) in later {
                let slot = earlier.entry(&key).or_insert(Value::Null);
                // A source must not inherit the compression of the one it replaces.
                if key == "contents" { *slot = value } else { merge_ignition(slot, value) }
            }
        }
        (Value::Array(earlier), Value::Array(later)) => {
            fn identity(entry: &Value) -> &Value {
                ["path", "name", "device"].iter().find_map(|key| entry.get(key)).unwrap_or(entry)
            }
            for entry in later {
                match earlier.iter_mut().find(|old| identity(old) == identity(&entry)) {
                    Some(old) => merge_ignition(old, entry),
                    None => earlier.push(entry),
                }
            }
        }
        (earlier, later) => *earlier = later,
    }
}

#[cfg(test)]
mod tests {
    use kubestage_openshift::from_manifest;

    use super::*;

    fn config(name: &str, role: &str, spec: Value) -> MachineConfig {
        let metadata = json!({"name": name, "labels": {names::MACHINE_CONFIG_ROLE: role}});
        from_manifest(&json!({"metadata": metadata, "spec": spec})).unwrap()
    }

    fn rendered(configs: &[MachineConfig]) -> Result<MachineConfig, String> {
        let roles = json!([{"key": names::MACHINE_CONFIG_ROLE, "operator": "In", "values": ["worker", "cnf"]}]);
        let pool = json!({"metadata": {"name": "cnf"}, "spec": {"machineConfigSelector": {"matchExpressions": roles}}});
        render(&from_manifest(&pool).unwrap(), configs, &Release::default()).map(|rendered| rendered.config)
    }

    fn ignition(section: &str, list: &str, entry: Value) -> Value {
        json!({"config": {"ignition": {"version": "3.2.0"}, section: {list: [entry]}}})
    }

    #[test]
    fn worker_configs_come_first_and_arguments_keep_their_repeats() {
        let spec = rendered(&[
            config("10", "cnf", json!({"kernelArguments": ["c", "a"], "kernelType": "default"})),
            config("90", "worker", json!({"kernelArguments": ["b"], "kernelType": "realtime"})),
            config("50", "worker", json!({"kernelArguments": ["a"]})),
            config("00", "master", json!({"kernelArguments": ["x"]})),
        ]);
        let spec = spec.unwrap().spec;
        assert_eq!((spec.kernel_arguments.join(" "), spec.kernel_type), ("a b c a".into(), "realtime".into()));
    }

    #[test]
    fn the_name_follows_the_content_and_not_its_sources() {
        let name = |source: &str, arguments: Value| {
            rendered(&[config(source, "cnf", json!({"kernelArguments": arguments}))]).unwrap().name_any()
        };
        assert_eq!(name("one", json!(["a", "b"])), name("other", json!(["a", "b"])));
        assert_ne!(name("one", json!(["a", "b"])), name("one", json!(["b", "a"])));
        assert_eq!(name("one", json!([])).len(), "rendered-cnf-".len() + 32);
    }

    #[test]
    fn files_and_units_merge_field_by_field() {
        let file = |fields| ignition("storage", "files", fields);
        let unit = |fields| ignition("systemd", "units", fields);
        let merged = rendered(&[
            config("1", "cnf", file(json!({"path": "/a", "mode": 0o700, "contents": {"source": "data:,old"}}))),
            config("2", "cnf", file(json!({"path": "/a", "contents": {"source": "data:,new"}}))),
            config("3", "cnf", unit(json!({"name": "u.service", "contents": "text"}))),
            config("4", "cnf", unit(json!({"name": "u.service", "enabled": true}))),
        ]);
        let merged = merged.unwrap().spec.ignition().unwrap();
        let (file, unit) = (merged.file("/a").unwrap(), merged.unit("u.service").unwrap());
        assert_eq!((file.text().unwrap(), file.mode, file.overwrite), ("new".into(), Some(0o700), Some(true)));
        assert_eq!((unit.contents.as_deref(), unit.enabled), (Some("text"), Some(true)));
    }

    #[test]
    fn bad_sources_are_errors() {
        let error = |spec| rendered(&[config("bad", "cnf", spec)]).unwrap_err();
        assert_eq!(error(json!({"kernelType": "fast"})), "kernelType=fast is invalid");
        assert!(error(json!({"config": {}})).starts_with("parsing Ignition config failed: MachineConfig bad: "));
        assert!(rendered(&[]).unwrap_err().starts_with("no MachineConfigs found matching selector machineconfig"));
    }
}

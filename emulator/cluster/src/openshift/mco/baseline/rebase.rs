//! A three-way merge of MachineConfigs: the change from `before` to `after` is applied to `real`.
//!
//! Files, units and users are the smallest parts that it compares. A part that has not changed
//! stays as `real` has it, or stays absent.
//!
//! Upstream: none, as no real cluster starts from a dump.

use kubestage_openshift::machineconfig::MachineConfigSpec;
use serde_json::Value;

pub(super) fn rebase(
    before: &MachineConfigSpec,
    after: &MachineConfigSpec,
    real: &MachineConfigSpec,
) -> MachineConfigSpec {
    let all = [before, after, real];
    let configs = all.map(|spec| spec.config.as_ref().unwrap_or(&Value::Null));
    MachineConfigSpec {
        config: Some(part(configs)).filter(|config| !config.is_null()),
        kernel_arguments: words(all.map(|spec| &spec.kernel_arguments)),
        extensions: words(all.map(|spec| &spec.extensions)),
        kernel_type: whole(all.map(|spec| &spec.kernel_type)),
        fips: whole(all.map(|spec| &spec.fips)),
        os_image_url: whole(all.map(|spec| &spec.os_image_url)),
        base_os_extensions_container_image: whole(
            all.map(|spec| &spec.base_os_extensions_container_image),
        ),
    }
}

/// Merges a value that has no parts.
fn whole<T: Clone + PartialEq>([before, after, real]: [&T; 3]) -> T {
    if before == after {
        real.clone()
    } else {
        after.clone()
    }
}

/// Merges a list of kernel arguments or extensions.
fn words([before, after, real]: [&Vec<String>; 3]) -> Vec<String> {
    if before == after || before == real {
        return whole([before, after, real]);
    }
    let kept = real
        .iter()
        .filter(|word| after.contains(word) || !before.contains(word));
    let added = after
        .iter()
        .filter(|word| !before.contains(word) && !real.contains(word));
    kept.chain(added).cloned().collect()
}

/// Merges a part of an Ignition config. Null stands for an absent part.
fn part(all @ [before, after, real]: [&Value; 3]) -> Value {
    if before == after {
        return real.clone();
    }
    if all.iter().all(|part| part.is_object() || part.is_null()) {
        let keys = all
            .into_iter()
            .filter_map(Value::as_object)
            .flat_map(|fields| fields.keys());
        let fields = keys.map(|key| (key.clone(), part(all.map(|whole| &whole[key]))));
        return fields.filter(|(_, value)| !value.is_null()).collect();
    }
    let lists = all.map(|list| list.as_array().map_or(&[][..], Vec::as_slice));
    let has_entries = lists.iter().any(|list| !list.is_empty());
    if has_entries
        && lists
            .iter()
            .all(|list| list.iter().all(|entry| identity(entry).is_some()))
    {
        return entries(lists);
    }
    after.clone()
}

fn identity(entry: &Value) -> Option<&str> {
    entry.get("path").or(entry.get("name"))?.as_str()
}

/// Merges a list whose entries have paths or names, in the order of `real`.
fn entries(lists @ [_, after, real]: [&[Value]; 3]) -> Value {
    let is_in_real = |entry: &&Value| real.iter().any(|other| identity(other) == identity(entry));
    let names = real
        .iter()
        .chain(after.iter().filter(|entry| !is_in_real(entry)))
        .map(identity);
    let chosen = names.filter_map(|name| {
        let [before, after, real] =
            lists.map(|list| list.iter().find(|entry| identity(entry) == name));
        whole([&before, &after, &real])
    });
    chosen.cloned().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each file is written `PATH=TEXT`.
    fn spec(arguments: &str, files: &str) -> MachineConfigSpec {
        let file = |file: &str| json!({"path": &file[..1], "contents": {"source": &file[2..]}});
        MachineConfigSpec {
            kernel_arguments: arguments.split_whitespace().map(String::from).collect(),
            config: Some(
                json!({"storage": {"files": files.split_whitespace().map(file).collect::<Value>()}}),
            ),
            ..MachineConfigSpec::default()
        }
    }

    #[test]
    fn without_a_change_the_real_config_stays_however_it_differs() {
        let ours = spec("a", "x=ours y=ours");
        let real = spec("b", "x=real z=real");
        assert_eq!(rebase(&ours, &ours, &real), real);
    }

    #[test]
    fn only_what_has_changed_reaches_the_real_config() {
        let before = spec("a b", "k=ours c=ours d=ours o=ours");
        let after = spec("a c", "k=ours c=new n=new o=ours");
        let real = spec("r a b", "r=real k=real c=real d=real");
        assert_eq!(
            rebase(&before, &after, &real),
            spec("r a c", "r=real k=real c=new n=new")
        );
    }
}

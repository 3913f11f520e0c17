//! The render commands, against recorded output.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use kubestage_openshift::ignition::Config;
use node_tuning::{Host, LinuxHost};
use serde_json::{Map, Value, json};

const PROFILE: &str = "apiVersion: performance.openshift.io/v2\nkind: PerformanceProfile\nmetadata:\n  name: p\n\
    spec:\n  nodeSelector:\n    node-role.kubernetes.io/worker:\n  cpu: {reserved: 0-1, isolated: 2-3}\n";

/// The objects that the program writes, by file name; or what it says when it fails.
fn run(args: &[&str], inputs: &[(&str, &[u8])]) -> Result<BTreeMap<String, Value>, String> {
    run_with(
        &[("CLUSTER_NODE_TUNED_BOOTSTRAP_SAFE_ENV", "1")],
        args,
        inputs,
    )
}

fn run_with(
    env: &[(&str, &str)],
    args: &[&str],
    inputs: &[(&str, &[u8])],
) -> Result<BTreeMap<String, Value>, String> {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("in")).unwrap();
    for (name, bytes) in inputs {
        fs::write(folder.path().join("in").join(name), bytes).unwrap();
    }
    let output = Command::new(env!("CARGO_BIN_EXE_node-tuning"))
        .args(args)
        .args(["--asset-input-dir", "in", "--asset-output-dir", "out"])
        .envs(env.iter().copied())
        .current_dir(folder.path())
        .output()
        .unwrap();
    if !output.status.success() {
        assert!(
            !folder.path().join("out").exists(),
            "a failed render left output behind"
        );
        return Err(String::from_utf8(output.stderr).unwrap());
    }
    let parse = |path: &Path| serde_saphyr::from_str(&fs::read_to_string(path).unwrap()).unwrap();
    let files = fs::read_dir(folder.path().join("out"))
        .unwrap()
        .map(Result::unwrap);
    Ok(files
        .map(|file| (file.file_name().into_string().unwrap(), parse(&file.path())))
        .collect())
}

fn render(profile: &str) -> Result<BTreeMap<String, Value>, String> {
    run(&["render"], &[("profile.yaml", profile.as_bytes())])
}

fn machine(online_cpus: &str) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    let host = LinuxHost::new(root.path());
    host.write_file("/sys/devices/system/cpu/online", online_cpus)
        .unwrap();
    host.write_file("/proc/sys/kernel/osrelease", "5.14.0")
        .unwrap();
    root
}

/// A Tuned that gives the master pool these kernel arguments.
fn lone_tuned(cmdline: &str) -> String {
    let data = format!("[main]\ninclude=openshift-node\n[bootloader]\ncmdline_t={cmdline}");
    let labels = json!({"machineconfiguration.openshift.io/role": "master"});
    let tuned = json!({
        "apiVersion": "tuned.openshift.io/v1", "kind": "Tuned", "metadata": {"name": "t"},
        "spec": {
            "profile": [{"name": "t", "data": data}],
            "recommend": [{"profile": "t", "priority": 25, "machineConfigLabels": labels}],
        },
    });
    tuned.to_string()
}

fn kernel_args(pool: &str, online_cpus: &str, inputs: &[(&str, &[u8])]) -> Option<Value> {
    let root = machine(online_cpus);
    let args = [
        "render-bootcmd-mc",
        "--mcp-name",
        pool,
        "--root",
        root.path().to_str().unwrap(),
    ];
    let (_, config) = run(&args, inputs).unwrap().pop_first()?;
    assert_eq!(config["metadata"]["name"], format!("50-nto-{pool}"));
    Some(config["spec"]["kernelArguments"].clone())
}

/// An object cut down as the recorded ones are.
fn facts(file: &str, object: &Value) -> Value {
    let metadata = &object["metadata"];
    let spec = &object["spec"];
    let or = |value: &Value, empty: Value| {
        if value.is_null() {
            empty
        } else {
            value.clone()
        }
    };
    let common = json!({
        "outputFile": file, "apiVersion": object["apiVersion"], "kind": object["kind"], "name": metadata["name"],
        "labels": metadata["labels"], "annotations": or(&metadata["annotations"], json!({})),
        "ownerReferences": or(&metadata["ownerReferences"], json!([])),
    });
    let own = match object["kind"].as_str().unwrap() {
        "KubeletConfig" => spec.clone(),
        "Node" => json!({"spec": spec}),
        "RuntimeClass" => json!({"handler": object["handler"], "scheduling": object["scheduling"]}),
        "Tuned" => {
            let mut recommend = spec["recommend"].clone();
            recommend[0]["operand"]["tunedConfig"]
                .as_object_mut()
                .unwrap()
                .entry("reapply_sysctl")
                .or_insert(Value::Null);
            let names: Vec<_> = spec["profile"]
                .as_array()
                .unwrap()
                .iter()
                .map(|profile| &profile["name"])
                .collect();
            let net = net_sections(spec["profile"][0]["data"].as_str().unwrap());
            json!({"namespace": metadata["namespace"], "profileNames": names, "recommend": recommend, "net": net})
        }
        _ => {
            let mut own = ignition_facts(&Config::parse(&spec["config"]).unwrap());
            own["kernelType"] = or(&spec["kernelType"], json!(""));
            own["kernelArguments"] = or(&spec["kernelArguments"], json!([]));
            own
        }
    };
    [common, own]
        .iter()
        .flat_map(|part| part.as_object().unwrap().clone())
        .collect::<Map<_, _>>()
        .into()
}

fn ignition_facts(config: &Config) -> Value {
    let files = config.storage.files.iter();
    let files: Vec<_> = files
        .map(|file| json!({"path": file.path, "mode": format!("{:04o}", file.mode.unwrap())}))
        .collect();
    let units = config.systemd.units.iter().map(|unit| {
        let mut facts = json!({"name": unit.name, "enabled": unit.enabled});
        for line in unit.contents.iter().flat_map(|text| text.lines()) {
            if let Some((key, value)) = line
                .strip_prefix("Environment=")
                .and_then(|pair| pair.split_once('='))
            {
                facts["environment"][key] = value.into();
            }
        }
        facts
    });
    let mut facts = json!({"ignitionVersion": config.ignition.version, "files": files, "units": Value::from_iter(units)});
    for line in config.storage.files.iter().flat_map(|file| {
        file.text()
            .unwrap()
            .lines()
            .map(String::from)
            .collect::<Vec<_>>()
    }) {
        match line.split_once(" = ") {
            Some(("infra_ctr_cpuset", cpus)) => {
                facts["crioInfraCpuset"] = cpus.trim_matches('"').into()
            }
            Some(("net.core.rps_default_mask", mask)) => facts["rpsDefaultMask"] = mask.into(),
            _ => {}
        }
    }
    facts
}

fn net_sections(text: &str) -> Vec<Value> {
    let sections = text
        .split("\n[")
        .filter(|section| section.starts_with("net"));
    let facts = sections.map(|section| {
        let mut facts = json!({"section": section.split(']').next()});
        for (key, value) in section.lines().filter_map(|line| line.split_once('=')) {
            if ["channels", "devices_udev_regex"].contains(&key) {
                facts[key] = value.into();
            }
        }
        facts
    });
    facts.collect()
}

#[test]
fn recorded_objects_and_kernel_arguments_are_reproduced() {
    let cases = fs::read_dir(crate::cases().join("render"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let cases: Vec<_> = cases.filter(|path| path.is_dir()).collect();
    assert_eq!(cases.len(), 10);
    for case in cases {
        let texts = ["inputs.yaml", "profile.yaml"]
            .map(|name| (name, fs::read(case.join(name)).unwrap_or_default()));
        let inputs = texts
            .each_ref()
            .map(|(name, text)| (*name, text.as_slice()));
        let expected = crate::read_json(&case.join("expected.json"));

        let found: Vec<_> = run(&["render"], &inputs)
            .unwrap()
            .iter()
            .map(|(file, object)| facts(file, object))
            .collect();
        assert_eq!(json!(found), expected["objects"], "{}", case.display());

        let pool = found
            .iter()
            .find_map(|facts| facts["recommend"][0]["machineConfigLabels"].as_object())
            .unwrap();
        let pool = pool["machineconfiguration.openshift.io/role"]
            .as_str()
            .unwrap();
        let cmdline = &expected["kernelCmdline"];
        let args = kernel_args(pool, cmdline["onlineCpus"].as_str().unwrap(), &inputs);
        assert_eq!(args.as_ref(), Some(&cmdline["args"]), "{}", case.display());
    }
}

#[test]
fn the_objects_recorded_from_4_20_are_reproduced() {
    let cases = fs::read_dir(crate::cases().join("render-4.20"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let cases: Vec<_> = cases.filter(|path| path.is_dir()).collect();
    assert_eq!(cases.len(), 8);
    for case in cases {
        let texts = ["inputs.yaml", "profile.yaml"]
            .map(|name| (name, fs::read(case.join(name)).unwrap_or_default()));
        let inputs = texts
            .each_ref()
            .map(|(name, text)| (*name, text.as_slice()));
        let objects = run_with(&[("RELEASE_VERSION", "4.20.0")], &["render"], &inputs).unwrap();
        let found: Vec<_> = objects
            .iter()
            .map(|(file, object)| facts(file, object))
            .collect();
        assert_eq!(
            json!(found),
            crate::read_json(&case.join("expected.json"))["objects"],
            "{}",
            case.display()
        );
    }
}

#[test]
fn packet_steering_and_the_cgroup_mode_follow_the_release() {
    let has = |release| {
        let objects = run_with(
            &[("RELEASE_VERSION", release)],
            &["render"],
            &[("p.yaml", PROFILE.as_bytes())],
        );
        let text = json!(objects.unwrap()).to_string();
        ["cgroupMode", "set-rps-mask.sh", "99-default-rps-mask.conf"]
            .map(|mark| text.contains(mark))
    };
    assert_eq!(has("4.12.0"), [false, true, false]);
    assert_eq!(has("4.15.2"), [true, true, true]);
    assert_eq!(has("4.16.0"), [false, true, true]);
    assert_eq!(has("4.20.0"), [false, false, false]);
}

#[test]
fn pages_without_a_default_size_and_further_arguments_keep_their_order() {
    let profile = format!(
        "{PROFILE}  hugepages: {{pages: [{{size: 2M, count: 8}}]}}\n  additionalKernelArgs: [a=1, \"b\\n[x]\", a=1]\n  \
         workloadHints: {{highPowerConsumption: true}}\n"
    );
    let args = kernel_args("worker", "0-3", &[("p.yaml", profile.as_bytes())]).unwrap();
    let tail = [
        "idle=poll",
        "hugepagesz=2M",
        "hugepages=8",
        "a=1",
        "b",
        "[x]",
        "a=1",
        "intel_pstate=disable",
    ];
    assert!(
        args.as_array().unwrap().ends_with(&tail.map(Value::from)),
        "{args}"
    );
}

#[test]
fn a_lone_tuned_gives_kernel_arguments_to_its_own_pool_only() {
    let tuned = lone_tuned("hugepages=32");
    assert_eq!(
        kernel_args("master", "0-3", &[("t.json", tuned.as_bytes())]),
        Some(json!(["hugepages=32"]))
    );
    assert_eq!(
        kernel_args("worker", "0-3", &[("t.json", tuned.as_bytes())]),
        None
    );
}

#[test]
fn annotations_switch_packet_steering_and_the_cgroup_mode() {
    let annotated = |flag: &str, rest: &str| {
        let metadata =
            format!("  name: p\n  annotations: {{performance.openshift.io/{flag}: 'true'}}\n");
        json!(render(&(PROFILE.replace("  name: p\n", &metadata) + rest)).unwrap()).to_string()
    };
    assert!(
        annotated("enable-rps", "  workloadHints: {realTime: false}\n")
            .contains("update-rps@.service")
    );
    let physical = annotated("enable-physical-dev-rps", "");
    assert!(
        physical.contains("99-default-rps-mask.conf") && !physical.contains("update-rps@.service")
    );
    assert!(!annotated("ignore-cgroups-version", "").contains("cgroupMode"));
}

#[test]
fn shared_cpus_are_reserved_only_behind_their_feature_gate() {
    let profile = PROFILE
        .replace("2-3}", "3, shared: '2'}")
        .replace("isolated: 3", "isolated: '3'")
        + "  workloadHints: {mixedCpus: true}\n";
    let gate = "---\napiVersion: config.openshift.io/v1\nkind: FeatureGate\nmetadata: {name: cluster}\n\
        spec: {featureSet: CustomNoUpgrade, customNoUpgrade: {enabled: [MixedCPUsAllocation]}}\n";
    let reserved = |text: &str| {
        render(text).unwrap()["p_kubeletconfig.yaml"]["spec"]["kubeletConfig"]["reservedSystemCPUs"]
            .clone()
    };
    assert_eq!(
        [reserved(&profile), reserved(&format!("{profile}{gate}"))],
        ["0-1", "0-2"]
    );
}

#[test]
fn the_pools_container_runtime_backs_the_handler() {
    let crun = "---\napiVersion: machineconfiguration.openshift.io/v1\nkind: ContainerRuntimeConfig\nmetadata: {name: c}\n\
        spec:\n  containerRuntimeConfig: {defaultRuntime: crun}\n  machineConfigPoolSelector:\n    \
        matchLabels: {pools.operator.machineconfiguration.openshift.io/worker: ''}\n";
    let config = Config::parse(
        &render(&format!("{PROFILE}{crun}")).unwrap()["p_machineconfig.yaml"]["spec"]["config"],
    );
    let text = config
        .unwrap()
        .file("/etc/crio/crio.conf.d/99-runtimes.conf")
        .unwrap()
        .text()
        .unwrap();
    assert!(text.contains("runtime_path = \"/usr/bin/crun\""), "{text}");
}

#[test]
fn an_owner_reference_needs_a_uid() {
    let args = ["render", "--owner-ref", "k8s"];
    assert!(
        run(&args, &[("p.yaml", PROFILE.as_bytes())])
            .unwrap_err()
            .contains("needs metadata.uid")
    );
    let with_uid = PROFILE.replace("  name: p\n", "  name: p\n  uid: u-1\n");
    for object in run(&args, &[("p.yaml", with_uid.as_bytes())])
        .unwrap()
        .values()
    {
        assert_eq!(object["metadata"]["ownerReferences"][0]["uid"], "u-1");
    }
}

#[test]
fn a_given_uid_names_the_owner() {
    let args = ["render", "--owner-ref=k8s", "--owner-uid=u-2"];
    let objects = run(&args, &[("p.yaml", PROFILE.as_bytes())]).unwrap();
    assert_eq!(
        objects["p_tuned.yaml"]["metadata"]["ownerReferences"][0]["uid"],
        "u-2"
    );
}

#[test]
fn a_render_in_place_adds_the_pools_kernel_arguments() {
    let root = machine("0-5");
    let args = [
        "render",
        "--in-place-pool=worker",
        "--root",
        root.path().to_str().unwrap(),
    ];
    let mut objects = run(&args, &[("p.yaml", PROFILE.as_bytes())]).unwrap();
    let config = objects
        .remove("openshift-node-performance-p_machineconfig_kargs.yaml")
        .unwrap();
    assert!(
        config["spec"]["kernelArguments"]
            .as_array()
            .unwrap()
            .contains(&json!("systemd.cpu_affinity=0,1,4,5"))
    );
    assert_eq!(Ok(objects), render(PROFILE));
}

#[test]
fn a_render_in_place_runs_a_profiles_programs_only_by_agreement() {
    let tuned = lone_tuned("${f:exec:echo:quiet}");
    let inputs = [("t.json", tuned.as_bytes())];
    assert!(
        json!(run(&["render", "--in-place-pool=master"], &inputs).unwrap())
            .to_string()
            .contains(r#"["quiet"]"#)
    );
    let refusal = run_with(&[], &["render", "--in-place-pool=master"], &inputs).unwrap_err();
    assert!(refusal.contains("not allowed to run echo"), "{refusal}");
}

#[test]
fn files_as_people_save_them_read_like_clean_ones() {
    let object: Value = serde_saphyr::from_str(PROFILE).unwrap();
    let variants = [
        format!("\u{feff}---\n# empty\n---\n{PROFILE}---\n")
            .replace('\n', "\r\n")
            .into_bytes(),
        json!({"apiVersion": "v1", "kind": "List", "items": [object]})
            .to_string()
            .into_bytes(),
        format!("\u{feff}{PROFILE}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect(),
    ];
    for variant in variants {
        assert_eq!(
            run(
                &["render"],
                &[("p.yaml", &variant), ("README", b"Not: a: manifest")]
            ),
            render(PROFILE)
        );
    }
}

#[test]
fn errors_name_the_file_the_object_and_the_cause() {
    for (from, to, cause) in [
        (
            "2-3",
            "3-2",
            r#"spec.cpu.isolated: the range "3-2" ends before it starts"#,
        ),
        (
            "0-1",
            "0",
            "spec.cpu.reserved: invalid type: integer `0`, expected a string",
        ),
        (
            "/worker",
            "/x",
            r#"no MCP found that matches performance profile node selector "node-role.kubernetes.io/x=""#,
        ),
        (
            "/v2",
            "/v1",
            r#"apiVersion is "performance.openshift.io/v1", and must be performance.openshift.io/v2"#,
        ),
    ] {
        let expected = format!("error: in/profile.yaml: PerformanceProfile \"p\": {cause}\n");
        assert_eq!(render(&PROFILE.replace(from, to)).unwrap_err(), expected);
    }
    assert!(
        render(&PROFILE.replace("name: p", "name: ../p"))
            .unwrap_err()
            .contains("metadata.name must be")
    );
}

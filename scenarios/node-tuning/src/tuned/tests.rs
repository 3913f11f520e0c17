//! How TuneD profile text is evaluated.

use super::*;
use crate::LinuxHost;

/// Evaluates the first of these profiles on a machine with 40 CPUs and a real-time kernel.
fn run(profiles: &[(&str, &str)]) -> Result<Evaluation, Error> {
    let root = tempfile::tempdir().unwrap();
    let host = LinuxHost::new(root.path());
    host.write_file("/sys/devices/system/cpu/online", "0-39\n")
        .unwrap();
    host.write_file("/proc/sys/kernel/osrelease", "5.14.0-284.rt14.x86_64\n")
        .unwrap();
    host.write_file("/etc/tuned/vars.conf", "# set by hand\ncores=2-3\n")
        .unwrap();
    let custom: Vec<_> = profiles
        .iter()
        .map(|(name, data)| TunedProfile {
            name: (*name).into(),
            data: (*data).into(),
        })
        .collect();
    evaluate(profiles[0].0, &custom, &host, Release::default())
}

fn cmdline(profiles: &[(&str, &str)]) -> String {
    run(profiles).unwrap().kernel_args.join(" ")
}

fn value(expression: &str) -> String {
    run(&[("p", &format!("[sysctl]\nk={expression}"))]).map_or_else(
        |error| error.to_string(),
        |found| found.sysctls["k"].clone(),
    )
}

#[test]
fn an_overridden_key_keeps_its_first_position() {
    let parent = ("parent", "[bootloader]\ncmdline_a=a\ncmdline_b=b");
    assert_eq!(
        cmdline(&[
            (
                "p",
                "[main]\ninclude=parent\n[bootloader]\ncmdline_c=c\ncmdline_a=+A"
            ),
            parent
        ]),
        "A b c"
    );
}

#[test]
fn minus_removes_whole_words_and_repeats_stay() {
    assert_eq!(
        cmdline(&[(
            "p",
            "[bootloader]\ncmdline=a ab a b b\ncmdline_x=-a\ncmdline_y=\\-z"
        )]),
        "ab b b -z"
    );
}

#[test]
fn replace_drop_and_enabled_take_settings_away() {
    let parent = ("parent", "[bootloader]\ncmdline_a=a\ncmdline_b=b");
    for (line, expected) in [
        ("replace=true", "c"),
        ("drop=cmdline_a", "b c"),
        ("enabled=false", ""),
    ] {
        let child = format!("[main]\ninclude=parent\n[bootloader]\n{line}\ncmdline_c=c");
        assert_eq!(cmdline(&[("p", &child), parent]), expected);
    }
}

#[test]
fn each_file_loads_once_and_a_shadowed_one_can_be_included() {
    let shadow = (
        "network-latency",
        "[main]\ninclude=-absent; network-latency,loop\n[bootloader]\ncmdline_x=x",
    );
    let looping = ("loop", "[main]\ninclude=network-latency,loop");
    assert_eq!(
        cmdline(&[shadow, looping]),
        "skew_tick=1 tsc=reliable rcupdate.rcu_normal_after_boot=1 x"
    );
}

#[test]
fn continued_lines_comments_and_crlf_read_cleanly() {
    let text = "\u{feff}[bootloader]\r\n; note\r\ncmdline = a#b # note\r\n\r\n   c=\"d e\"\r\n";
    assert_eq!(
        run(&[("p", text)]).unwrap().kernel_args,
        ["a#b", "c=\"d e\""]
    );
}

#[test]
fn variables_come_in_order_and_from_files() {
    let text = "[variables]\ninclude=/etc/tuned/vars.conf\nmask=${f:cpulist2hex:${cores}}\n[bootloader]\ncmdline=${mask}";
    assert_eq!(cmdline(&[("p", text)]), "0000000c");
}

#[test]
fn functions_nest_and_see_the_machine() {
    assert_eq!(
        value("${f:cpulist2hex:${f:cpulist_invert:1-38}}"),
        "00000080,00000001"
    );
    assert_eq!(value("${f:cpulist_unpack:0-4, ^2:0x100}"), "0,1,3,4,8");
    assert_eq!(value("${f:cpulist_online:38-45}"), "38,39");
    assert_eq!(
        value("a${f:regex_search_ternary:${f:exec:uname:-r}:rt:,b:}"),
        "a,b"
    );
    assert_eq!(
        value("${f:strip: a\\:b }${f:virt_check:guest:metal}"),
        "a:bmetal"
    );
    assert_eq!(value("\\${kept}"), "${kept}");
}

#[test]
fn sections_can_depend_on_the_kernel() {
    let text = "[a]\ntype=sysctl\nuname_regex=rt\nx=1\n[b]\ntype=sysctl\nuname_regex=debug\ny=1\n[cpu]\ngovernor=x";
    let found = run(&[("p", text)]).unwrap();
    assert_eq!(found.sysctls.keys().collect::<Vec<_>>(), ["x"]);
    assert_eq!(found.unsupported, ["cpu"]);
}

#[test]
fn errors_say_where_and_why() {
    let error = |text| run(&[("p", text)]).unwrap_err().to_string();
    assert_eq!(
        error("[main]\ninclude=nope"),
        r#"there is no profile named "nope""#
    );
    assert_eq!(
        error("[main]\n\nwhat"),
        r#"profile "p", line 3: expected key=value"#
    );
    assert_eq!(value("${typo}"), "[sysctl] k: ${typo} is not defined");
    assert_eq!(
        value("${f:nope:1}"),
        "[sysctl] k: nope: there is no such function with 1 arguments"
    );
    let too_many = error("[main]\ninclude=cpu-partitioning\n[variables]\nisolated_cores=39-40");
    assert!(
        too_many.contains(r#""isolated_cores are all online" does not hold"#),
        "{too_many}"
    );
}

#[test]
fn runaway_expansion_stops() {
    let doubling: String = (0..40)
        .map(|i| format!("v{}=${{v{i}}}${{v{i}}}\n", i + 1))
        .collect();
    assert!(
        run(&[("p", &format!("[variables]\nv0=x\n{doubling}"))])
            .unwrap_err()
            .to_string()
            .ends_with("more than 1 MiB")
    );
}

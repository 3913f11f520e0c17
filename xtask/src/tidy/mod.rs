//! `cargo xtask tidy`: the house rules of docs/architecture.md that a compiler does not check.
//!
//! The rules on crates are checked against cargo's metadata. Those on sources and docs go by the
//! text of each tracked file, so they need no build. All problems are listed at once.

mod imports;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::command::output;
use crate::workspace;

/// Each crate, and the crates of this workspace that it may depend on.
const ALLOWED: [(&str, &[&str]); 12] = [
    ("kubestage-sim", &[]),
    ("kubestage-process", &[]),
    ("kubestage-node-types", &[]),
    ("kubestage-openshift", &["kubestage-node-types"]),
    ("kubestage-dump", &["kubestage-node-types"]),
    ("kubestage-apiserver", &["kubestage-sim"]),
    (
        "kubestage-kubernetes",
        &["kubestage-sim", "kubestage-process", "kubestage-node-types"],
    ),
    (
        "kubestage-cluster",
        &[
            "kubestage-sim",
            "kubestage-kubernetes",
            "kubestage-openshift",
        ],
    ),
    (
        "kubestage",
        &[
            "kubestage-sim",
            "kubestage-process",
            "kubestage-apiserver",
            "kubestage-cluster",
            "kubestage-dump",
            "kubestage-openshift",
        ],
    ),
    ("kubestage-node-tuning", &["kubestage-openshift"]),
    (
        "kubestage-scenarios",
        &["kubestage", "kubestage-node-tuning", "kubestage-openshift"],
    ),
    (
        "xtask",
        &[
            "kubestage-sim",
            "kubestage-apiserver",
            "kubestage-dump",
            "kubestage-node-types",
            "kubestage-openshift",
        ],
    ),
];
/// Only a program may choose k8s-openapi's version, as a second choice anywhere breaks a user's
/// build.
const PROGRAMS: [&str; 3] = ["kubestage-node-tuning", "kubestage-scenarios", "xtask"];
/// The folders of the crates that may have unsafe code.
const UNSAFE: [&str; 2] = ["emulator/sim/", "emulator/process/"];
/// Where the fakes are that get a `Release`. They ask it about named facts, and do not read its
/// numbers. Those of Kubernetes need no such rule: they get a `Version`, whose numbers are private.
const FAKES: &str = "emulator/cluster/src/";
/// The fakes of Kubernetes, which may not know OpenShift even by a label or a path.
const KUBERNETES: &str = "emulator/kubernetes/src/";
/// The exceptions, to which versions are data: the tables, channels, capability sets, the update
/// graph and the skew of kubelets.
const READ_VERSIONS: [&str; 5] = [
    "release/",
    "openshift/cvo/capabilities.rs",
    "openshift/cvo/graph.rs",
    "openshift/installer/platform.rs",
    "openshift/podless/skew.rs",
];
/// The folders in which each module imitates a part of upstream, or is a folder of modules that
/// does.
const NAME_THEIR_UPSTREAM: [&str; 7] = [
    "emulator/apiserver/src/admission/",
    "emulator/kubernetes/src/controllers/",
    "emulator/kubernetes/src/kubelet/",
    "emulator/kubernetes/src/scheduler/",
    "emulator/cluster/src/openshift/cvo/",
    "emulator/cluster/src/openshift/mco/",
    "emulator/cluster/src/openshift/service_ca/",
];
const MAX_LINES: usize = 600;

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    dependencies: Vec<Dependency>,
}

#[derive(Deserialize)]
struct Dependency {
    name: String,
    /// `dev` or `build`.
    kind: Option<String>,
    path: Option<String>,
    features: Vec<String>,
}

pub fn run() -> Result<()> {
    let metadata =
        output(workspace::cargo().args(["metadata", "--no-deps", "--format-version=1"]))?;
    let mut problems: Vec<String> = serde_json::from_str::<Metadata>(&metadata)?
        .packages
        .iter()
        .flat_map(dependency_problems)
        .collect();
    problems.extend(crates_built_twice()?);
    let mut texts = BTreeMap::new();
    for file in workspace::tracked_files(&["*.rs", "*.md"])? {
        let text = fs::read_to_string(workspace::root().join(&file))?;
        texts.insert(file, text);
    }
    for (file, text) in &texts {
        let found = if file.ends_with(".rs") {
            source_problems(file, text)
        } else {
            broken_links(file, text)
        };
        problems.extend(
            found
                .into_iter()
                .map(|problem| format!("{file}: {problem}")),
        );
    }
    problems.extend(import_circles(&texts));
    ensure!(problems.is_empty(), "{}", problems.join("\n"));
    println!("tidy: no problems");
    Ok(())
}

fn dependency_problems(Package { name, dependencies }: &Package) -> Vec<String> {
    let Some((_, allowed)) = ALLOWED.iter().find(|(its, _)| its == name) else {
        return vec![format!("{name} has no row in the dependency rules")];
    };
    let problem = |dependency: &Dependency| {
        let chooses_version = dependency.name == "k8s-openapi"
            && dependency.kind.is_none()
            && dependency.features.iter().any(|feature| {
                feature.starts_with("v1_") || ["latest", "earliest"].contains(&&**feature)
            });
        // The direct tests of a fake need an API server to talk to.
        let serves_tests =
            dependency.kind.as_deref() == Some("dev") && dependency.name == "kubestage-apiserver";
        if dependency.path.is_some() && !serves_tests && !allowed.contains(&&*dependency.name) {
            Some(format!("{name} may not depend on {}", dependency.name))
        } else {
            (chooses_version && !PROGRAMS.contains(&&**name))
                .then(|| format!("{name} may not choose k8s-openapi's version"))
        }
    };
    dependencies.iter().filter_map(problem).collect()
}

/// A crate that has more features in the tests than in the programs is built twice, and so is all
/// that depends on it.
fn crates_built_twice() -> Result<Vec<String>> {
    let with_features = |edges: &str| -> Result<BTreeSet<String>> {
        let mut tree = workspace::cargo();
        tree.args([
            "tree",
            "--workspace",
            "--prefix=none",
            "--format={p} [{f}]",
            "--edges",
            edges,
        ]);
        Ok(output(&mut tree)?
            .lines()
            .map(|line| line.trim_end_matches(" (*)").to_owned())
            .collect())
    };
    let in_programs = with_features("normal,build")?;
    let in_tests = with_features("normal,build,dev")?;
    let problem = |package| {
        format!("the tests have other features than {package}; add them in xtask/Cargo.toml")
    };
    Ok(in_programs.difference(&in_tests).map(problem).collect())
}

fn import_circles(texts: &BTreeMap<String, String>) -> Vec<String> {
    let mut crates: BTreeMap<&str, Vec<(&str, &str)>> = BTreeMap::new();
    for (file, text) in texts.iter().filter(|(file, _)| file.ends_with(".rs")) {
        if let Some((folder, path)) = file.split_once("/src/") {
            crates.entry(folder).or_default().push((path, text));
        }
    }
    let problem = |(folder, sources): (&&str, &Vec<_>)| {
        let circle = imports::circle(sources)?;
        Some(format!(
            "{folder}: its modules import each other in a circle: {circle}"
        ))
    };
    crates.iter().filter_map(problem).collect()
}

fn is_test(file: &str) -> bool {
    file.split(['/', '.']).any(|part| part == "tests")
}

/// A file up to the module of its tests.
fn without_tests(text: &str) -> &str {
    // Some modules of tests are public, to lend their fixtures to others.
    let is_module = |rest: &str| {
        rest.lines()
            .nth(1)
            .is_some_and(|line| line.ends_with("mod tests {"))
    };
    let mut starts = text.match_indices("#[cfg(test)]\n").map(|(start, _)| start);
    starts
        .find(|&start| is_module(&text[start..]))
        .map_or(text, |start| &text[..start])
}

fn source_problems(file: &str, text: &str) -> Vec<String> {
    let header: Vec<&str> = text
        .lines()
        .take_while(|line| line.starts_with("//!"))
        .collect();
    let imitates_upstream = NAME_THEIR_UPSTREAM
        .iter()
        .any(|folder| file.starts_with(folder))
        && !is_test(file);
    let names_upstream = header.iter().any(|line| line.starts_with("//! Upstream"));
    let allows = |lint: &str| {
        text.lines()
            .any(|line| line.starts_with("#![allow(") && line.contains(lint))
    };
    let in_fakes = file.strip_prefix(FAKES);
    let is_a_fake =
        in_fakes.is_some_and(|path| !READ_VERSIONS.iter().any(|it| path.starts_with(it)));
    let reads_version = text.contains(".minor()") || text.contains(".kubernetes()");
    let rules = [
        (
            is_a_fake && reads_version,
            "it reads a version's number; name the difference as a `Fact`".to_owned(),
        ),
        (
            file.starts_with(KUBERNETES) && text.to_lowercase().contains("openshift"),
            "it names OpenShift; let the `Distribution` tell it what it needs".to_owned(),
        ),
        (
            text.lines().count() > MAX_LINES,
            format!("it has more than {MAX_LINES} lines; split it"),
        ),
        (
            header.is_empty(),
            "it does not start with a `//!` line that says its job".to_owned(),
        ),
        (
            header.len() == 1 && !is_test(file),
            "its header says what it is for, but not how it works".to_owned(),
        ),
        (
            imitates_upstream && !names_upstream,
            "its header has no `Upstream:` with the files that it follows".to_owned(),
        ),
        (
            allows("unsafe_code") && !UNSAFE.iter().any(|folder| file.starts_with(folder)),
            "only the sim and process crates may have unsafe code".to_owned(),
        ),
        (allows("dead_code"), "it allows dead code".to_owned()),
    ];
    rules
        .into_iter()
        .filter_map(|(broken, problem)| broken.then_some(problem))
        .collect()
}

fn broken_links(file: &str, text: &str) -> Vec<String> {
    let folder = workspace::root().join(Path::new(file).parent().unwrap_or("".as_ref()));
    let is_broken = |link: &&str| {
        let (target, anchor) = link.split_once('#').unwrap_or((link, ""));
        let page = if target.is_empty() {
            Ok(text.to_owned())
        } else {
            fs::read_to_string(folder.join(target))
        };
        let slug = |heading: &str| {
            heading
                .trim_start_matches(['#', ' '])
                .to_lowercase()
                .replace(' ', "-")
                .replace(['`', ',', '\''], "")
        };
        let has_anchor = |page: String| {
            page.lines()
                .any(|line| line.starts_with('#') && slug(line) == anchor)
        };
        if anchor.is_empty() {
            !folder.join(target).exists()
        } else {
            !page.is_ok_and(has_anchor)
        }
    };
    let links = text
        .split("](")
        .skip(1)
        .filter_map(|rest| rest.split(')').next())
        .filter(|link| !link.contains("://"));
    links
        .filter(is_broken)
        .map(|link| format!("the link to {link} leads nowhere"))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dependency_that_points_the_wrong_way_is_reported() {
        let dependency = |name: &str, path: Option<&str>, features: &[&str]| Dependency {
            name: name.to_owned(),
            kind: None,
            path: path.map(str::to_owned),
            features: features.iter().map(|it| (*it).to_owned()).collect(),
        };
        let dependencies = vec![
            dependency("kubestage-sim", Some("sim"), &[]),
            dependency("kubestage-apiserver", Some("apiserver"), &[]),
            dependency("k8s-openapi", None, &["v1_34"]),
        ];
        assert_eq!(
            dependency_problems(&Package {
                name: "kubestage-cluster".to_owned(),
                dependencies
            }),
            [
                "kubestage-cluster may not depend on kubestage-apiserver",
                "kubestage-cluster may not choose k8s-openapi's version"
            ]
        );
    }

    #[test]
    fn only_the_release_table_may_compare_versions() {
        let source =
            "//! A job.\n//! Upstream: `a.go`.\nfn is_new() -> bool { release.minor() >= 16 }";
        assert!(
            source_problems("emulator/cluster/src/openshift/mco/stock.rs", source)[0]
                .contains("`Fact`")
        );
        assert!(source_problems("emulator/cluster/src/release/facts/mod.rs", source).is_empty());
    }

    #[test]
    fn kubernetes_may_not_know_openshift() {
        let source =
            "//! A job.\n//! Upstream: `a.go`.\nconst LABEL: &str = \"node.openshift.io/os_id\";";
        assert!(
            source_problems("emulator/kubernetes/src/kubelet/node.rs", source)[0]
                .contains("names OpenShift")
        );
        assert!(
            source_problems("emulator/cluster/src/openshift/distribution.rs", source).is_empty()
        );
    }

    #[test]
    fn a_header_says_how_and_that_of_a_fake_names_its_upstream() {
        let fake = "emulator/kubernetes/src/controllers/job.rs";
        assert!(source_problems("framework/src/a.rs", "//! A job.\n")[0].contains("how it works"));
        assert!(source_problems("framework/tests/a.rs", "//! A job.\n").is_empty());
        assert!(source_problems(fake, "//! A job.\n//! How.\n")[0].contains("`Upstream:`"));
    }

    #[test]
    fn links_to_missing_pages_and_headings_are_reported() {
        let page = "# A title\n[a](#a-title) [b](#other) [c](LICENSE) [d](nowhere.md) [e](https://example.com)";
        assert_eq!(
            broken_links("README.md", page),
            [
                "the link to #other leads nowhere",
                "the link to nowhere.md leads nowhere"
            ]
        );
    }
}

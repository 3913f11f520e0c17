//! Runs the examples of the docs. A YAML block that starts with `# NAME.yaml` is a file.

use std::{fs, path::Path};

use crate::kubestage;

/// Writes the files of a page into `folder`, and says how many there were.
fn extract(page: &str, folder: &Path) -> usize {
    let text = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(page)).unwrap();
    let blocks = text.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next());
    let files = blocks.filter_map(|block| {
        Some((block.lines().next()?.strip_prefix("# ").filter(|it| it.ends_with(".yaml"))?, block))
    });
    files.map(|(name, block)| fs::write(folder.join(name), block).unwrap()).count()
}

#[test]
fn the_scenarios_in_the_docs_pass() {
    for page in [
        "README.md",
        "docs/tutorial.md",
        "docs/scenarios.md",
        "docs/explore.md",
        "docs/kubernetes.md",
        "docs/upgrades.md",
    ] {
        let folder = tempfile::tempdir().unwrap();
        assert!(extract(page, folder.path()) > 0, "{page} has no example");
        let (code, text) = kubestage(folder.path(), "run . --strict");
        assert_eq!(code, Some(0), "{page}: {text}");
    }
}

#[test]
fn the_tutorial_fails_as_it_says_without_the_quirk() {
    let folder = tempfile::tempdir().unwrap();
    extract("docs/tutorial.md", folder.path());
    let (code, text) = kubestage(folder.path(), "run not-ready.yaml --quirk runtime-nests-cgroups=false");
    assert!(code == Some(1) && text.contains("1 passed, 1 failed"), "{text}");
}

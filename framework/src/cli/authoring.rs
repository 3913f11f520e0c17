//! The commands that help to write scenarios: `new`, `check`, `list`, `releases` and `quirks`.
//!
//! None of them starts a cluster. `new` fills in one of the `starter*.yaml` files beside this one,
//! and `check` does all that `run` does before its first run.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use indexmap::IndexSet;
use kubestage_cluster::{Quirk, Release};
use serde_json::json;

use super::{Done, Selection, print};
use crate::{
    input::{Diagnostic, dump::Dump, escape, has_extension},
    scenario::{Registry, Validator, path_from},
    system::{say, table, warn},
};

#[derive(clap::Args)]
pub(super) struct New {
    /// The file to write; `.yaml` is added if it has no such ending
    #[arg(default_value = "scenario.yaml")]
    file: PathBuf,
    /// Start from an example on plain Kubernetes of this version, in place of OpenShift
    #[arg(long, value_name = "VERSION", value_parser = Release::plain)]
    kubernetes: Option<Release>,
    /// Start from the cluster of this dump: a must-gather, or the output of `oc adm inspect` or
    /// `kubectl get -o yaml`
    #[arg(long, value_name = "PATH", conflicts_with = "kubernetes")]
    from: Option<PathBuf>,
}

impl New {
    pub(super) fn run(mut self) -> Done {
        if !has_extension(&self.file, &["yaml", "yml"]) {
            self.file.as_mut_os_string().push(".yaml");
        }
        let dump = self.from.as_deref().map(Dump::load).transpose()?;
        dump.iter().flat_map(|dump| &dump.warnings).for_each(warn);
        let file = self.file.display();
        self.write(&self.starter())
            .map_err(|error| Diagnostic::new(format!("cannot write {file}: {error}")))?;
        print(format!(
            "wrote {file}; run it with `kubestage run {}`",
            crate::system::quoted(&file.to_string())
        ))
    }

    fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(Path::new(""))
    }

    /// The text of the new scenario. Its name and its path are inserted as JSON strings, which are
    /// YAML strings too, whatever they hold.
    fn starter(&self) -> String {
        let template = match (&self.from, &self.kubernetes) {
            (Some(_), _) => include_str!("starter-dump.yaml").to_owned(),
            (None, Some(release)) => {
                include_str!("starter-kubernetes.yaml").replacen("VERSION", release.version(), 1)
            }
            (None, None) => include_str!("starter.yaml").to_owned(),
        };
        let name = self.file.file_stem().unwrap_or_default().to_string_lossy();
        let text = template.replacen("NAME", &json!(escape(&name)).to_string(), 1);
        match &self.from {
            Some(dump) => text.replacen(
                "  from: DUMP\n",
                &format!("  from: {}\n", json!(path_from(self.folder(), dump))),
                1,
            ),
            None => text,
        }
    }

    /// A file that exists already is an error, and stays as it is.
    fn write(&self, text: &str) -> io::Result<()> {
        fs::create_dir_all(self.folder())?;
        fs::File::create_new(&self.file)?.write_all(text.as_bytes())
    }
}

pub(super) fn check(selection: &Selection, registry: &Registry) -> Done {
    let mut validator = Validator::new(&registry.components, false);
    validator.reads_objects = true;
    let scenarios = selection.load(registry, &validator, false)?;
    // Variants share the warnings of their file.
    let warnings: IndexSet<String> = scenarios
        .iter()
        .flat_map(|it| &it.warnings)
        .map(ToString::to_string)
        .collect();
    warnings
        .iter()
        .for_each(|warning| say(format_args!("warning: {warning}")));
    let notes: IndexSet<&String> = scenarios.iter().flat_map(|it| &it.notes).collect();
    notes
        .iter()
        .for_each(|note| say(format_args!("note: {note}")));
    let count = scenarios.len();
    print(format!(
        "{count} scenario{}, no mistakes",
        if count == 1 { "" } else { "s" }
    ))
}

pub(super) fn list(selection: &Selection, registry: &Registry) -> Done {
    let scenarios = selection.load(
        registry,
        &Validator::new(&registry.components, false),
        false,
    )?;
    let rows = scenarios.iter().map(|it| {
        let description = it
            .description
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        [
            it.name.clone(),
            it.release.to_string(),
            it.tags.join(","),
            description,
        ]
    });
    print(table(["NAME", "RELEASE", "TAGS", "DESCRIPTION"], rows))
}

pub(super) fn releases() -> String {
    let row = |release: Release| {
        let quirks: Vec<&str> = release.quirks().map(Quirk::name).collect();
        [
            release.to_string(),
            release.kubernetes_version(),
            quirks.join(", "),
        ]
    };
    let plain_row = |release: Release| {
        let [version, _, quirks] = row(release);
        [version, quirks]
    };
    let openshift = table(["RELEASE", "KUBERNETES", "QUIRKS"], Release::all().map(row));
    let plain = table(
        ["PLAIN KUBERNETES", "QUIRKS"],
        Release::all_plain().map(plain_row),
    );
    format!("{openshift}\n{plain}")
}

pub(super) fn quirks() -> String {
    let entry = |quirk: &Quirk| {
        let inferred = if quirk.inferred() {
            " The cause is inferred."
        } else {
            ""
        };
        format!(
            "{quirk}\n    {}{inferred}\n    {}\n",
            quirk.description(),
            quirk.report()
        )
    };
    Quirk::ALL.iter().map(entry).collect()
}

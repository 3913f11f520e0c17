//! The commands that help to write scenarios.

use std::{fs, io::Write, path::PathBuf};

use indexmap::IndexSet;
use kubestage_cluster::{Quirk, Release};

use super::{Done, Selection, print, refuse};
use crate::{
    Stage,
    dump::Dump,
    input::{Diagnostic, has_extension},
    report::{say, warn},
    scenario::{Validator, path_from},
};

#[derive(clap::Args)]
pub(super) struct New {
    /// The file to write; `.yaml` is added if it has no such ending
    #[arg(default_value = "scenario.yaml")]
    file: PathBuf,
    /// Start from an example on plain Kubernetes of this version, in place of OpenShift
    #[arg(long, value_name = "VERSION", value_parser = Release::plain)]
    kubernetes: Option<Release>,
    /// Start from the cluster of this dump: a must-gather, or the output of `oc adm inspect` or `kubectl get -o yaml`
    #[arg(long, value_name = "PATH", conflicts_with = "kubernetes")]
    from: Option<PathBuf>,
}

impl New {
    pub(super) fn run(mut self) -> Done {
        if !has_extension(&self.file, &["yaml", "yml"]) {
            self.file.as_mut_os_string().push(".yaml");
        }
        let file = self.file.display();
        let name = self.file.file_stem().unwrap_or_default().to_string_lossy();
        let starter = match &self.kubernetes {
            Some(release) => include_str!("starter-kubernetes.yaml").replacen("VERSION", release.version(), 1),
            None => include_str!("starter.yaml").to_owned(),
        };
        let dump = self.from.as_deref().map(Dump::load).transpose().map_err(|mistake| refuse(&mistake))?;
        let starter = if dump.is_some() { include_str!("starter-dump.yaml").to_owned() } else { starter };
        dump.iter().flat_map(|dump| &dump.warnings).for_each(warn);
        // A JSON string is a YAML string too, whatever it holds.
        let mut text = starter.replacen("NAME", &serde_json::json!(name.replace("$(", "$$(")).to_string(), 1);
        if let Some(dump) = &self.from {
            let path = path_from(self.file.parent().unwrap_or("".as_ref()), dump);
            text = text.replacen("  from: DUMP\n", &format!("  from: {}\n", serde_json::json!(path)), 1);
        }
        let written = fs::create_dir_all(self.file.parent().unwrap_or("".as_ref()))
            .and_then(|()| fs::File::create_new(&self.file))
            .and_then(|mut file| file.write_all(text.as_bytes()));
        written.map_err(|error| refuse(&Diagnostic::new(format!("cannot write {file}: {error}"))))?;
        print(format!("wrote {file}; run it with `kubestage run {}`", crate::job::quoted(&file.to_string())))
    }
}

pub(super) fn check(selection: &Selection, stage: &Stage) -> Done {
    let mut validator = Validator::new(&stage.components, false);
    validator.reads_objects = true;
    let scenarios = selection.load(stage, &validator, false)?;
    // Variants share the warnings of their file.
    let warnings: IndexSet<String> = scenarios.iter().flat_map(|it| &it.warnings).map(ToString::to_string).collect();
    warnings.iter().for_each(|warning| say(format_args!("warning: {warning}")));
    let notes: IndexSet<&String> = scenarios.iter().flat_map(|it| &it.notes).collect();
    notes.iter().for_each(|note| say(format_args!("note: {note}")));
    let count = scenarios.len();
    print(format!("{count} scenario{}, no mistakes", if count == 1 { "" } else { "s" }))
}

pub(super) fn list(selection: &Selection, stage: &Stage) -> Done {
    let scenarios = selection.load(stage, &Validator::new(&stage.components, false), false)?;
    let rows = scenarios.iter().map(|it| {
        let description = it.description.split_whitespace().collect::<Vec<_>>().join(" ");
        [it.name.clone(), it.release.to_string(), it.tags.join(","), description]
    });
    print(table(["NAME", "RELEASE", "TAGS", "DESCRIPTION"], rows))
}

pub(super) fn releases() -> String {
    let row = |release: Release| {
        let quirks: Vec<&str> = release.quirks().map(Quirk::name).collect();
        [release.to_string(), release.kubernetes_version(), quirks.join(", ")]
    };
    let plain_row = |release: Release| {
        let [version, _, quirks] = row(release);
        [version, quirks]
    };
    let openshift = table(["RELEASE", "KUBERNETES", "QUIRKS"], Release::all().map(row));
    let plain = table(["PLAIN KUBERNETES", "QUIRKS"], Release::all_plain().map(plain_row));
    format!("{openshift}\n{plain}")
}

pub(super) fn quirks() -> String {
    let entry = |quirk: &Quirk| {
        let inferred = if quirk.inferred() { " The cause is inferred." } else { "" };
        format!("{quirk}\n    {}{inferred}\n    {}\n", quirk.description(), quirk.report())
    };
    Quirk::ALL.iter().map(entry).collect()
}

pub(crate) fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<[String; N]> = [header.map(str::to_owned)].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0) + 2;
    let widths: Vec<usize> = (0..N).map(width).collect();
    let line =
        |row: &[String; N]| row.iter().zip(&widths).map(|(cell, width)| format!("{cell:<width$}")).collect::<String>();
    rows.iter().map(|row| line(row).trim_end().to_owned() + "\n").collect()
}

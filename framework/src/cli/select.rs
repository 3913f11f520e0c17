//! Which scenarios a command is about: the paths, `--filter`, `--tag`, `--with` and `--shard`.
//!
//! [`Selection::load`] finds the scenarios, narrows them down and validates them. It gathers every
//! mistake before it refuses, so that a user can put them all right at once.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    num::NonZeroUsize,
    path::{Path, PathBuf},
    str::FromStr,
};

use super::Refusal;
use crate::{
    input::{Diagnostic, Files},
    outcome::Exit,
    scenario::{Found, Registry, Scenario, Software, Validator, discover},
    system::warn,
};

#[derive(Default, clap::Args)]
pub(crate) struct Selection {
    /// Scenario files or folders [default: the bundled suite]
    #[arg(value_name = "PATH")]
    pub(crate) paths: Vec<PathBuf>,
    /// Only those whose name has this text; repeat for any of several
    #[arg(long, value_name = "TEXT")]
    filter: Vec<String>,
    /// A filter must be the whole name
    #[arg(long, requires = "filter")]
    exact: bool,
    /// Only those with this tag; repeat for any of several
    #[arg(long)]
    tag: Vec<String>,
    /// A file of `components`, which replace the scenarios' own of the same name, and `images`,
    /// which are added
    #[arg(long, value_name = "FILE")]
    pub(crate) with: Option<PathBuf>,
}

impl Selection {
    pub(super) fn of(path: &Path) -> Self {
        Self {
            paths: vec![path.to_owned()],
            ..Self::default()
        }
    }

    /// The selected scenarios, without a mistake among them, and at least one.
    ///
    /// A path, a filter or a tag that selects nothing beside others that do gets a warning, or with
    /// `strict` a refusal.
    pub(crate) fn load(
        &self,
        registry: &Registry,
        validator: &Validator,
        strict: bool,
    ) -> Result<Vec<Scenario>, Refusal> {
        let disk = Files::Lenient(Default::default());
        // `cargo xtask e2e` names the checkout's suite here, so that a failure points at the file
        // to edit.
        let (paths, files) = match std::env::var_os("KUBESTAGE_SUITE") {
            _ if !self.paths.is_empty() => (self.paths.clone(), disk),
            Some(suite) => (vec![suite.into()], disk),
            None if registry.bundle.is_empty() => {
                return Err(nothing(
                    "no path is given, and this program has no bundled suite",
                ));
            }
            None => (
                vec![PathBuf::new()],
                Files::Bundled(registry.bundle.clone()),
            ),
        };
        let Found {
            mut scenarios,
            mut mistakes,
            empty,
        } = self.discover(&paths, &files);
        mistakes.extend(files.tolerated());
        let found = scenarios.len();
        scenarios.retain(|scenario| self.includes(scenario));
        if let Some(path) = &self.with {
            let software = Software::read(path)?;
            software.check_use(&scenarios)?;
            for scenario in &mut scenarios {
                scenario.replace_software(&software);
            }
        }
        for scenario in &mut scenarios {
            mistakes.extend(validator.validate(scenario).err().into_iter().flatten());
        }
        // Variants share the mistakes of their file.
        let mut seen = BTreeSet::new();
        mistakes.retain(|mistake| seen.insert(mistake.to_string()));
        if !mistakes.is_empty() {
            return Err(Refusal {
                exit: Exit::InvalidInput,
                mistakes,
            });
        }
        if found == 0 {
            let paths: Vec<String> = paths
                .iter()
                .map(|path| path.display().to_string())
                .collect();
            return Err(nothing(&format!(
                "there is no scenario in {}",
                paths.join(", ")
            )));
        }
        if scenarios.is_empty() {
            let cause = format!(
                "none of the {found} scenarios is selected; `kubestage list` shows their names and tags"
            );
            return Err(nothing(&cause));
        }
        let idle = self.idle_arguments(&empty, &scenarios);
        if strict && !idle.is_empty() {
            return Err(Refusal {
                exit: Exit::InvalidInput,
                mistakes: idle.iter().map(Diagnostic::new).collect(),
            });
        }
        idle.iter().for_each(warn);
        Ok(scenarios)
    }

    /// Of the bundled suite, only the files that a filter may select are compiled, as compiling all
    /// takes as long as a run. Files on the disk are always all compiled, so that their mistakes
    /// are found.
    fn discover(&self, paths: &[PathBuf], files: &Files) -> Found {
        if matches!(files, Files::Bundled(_)) && !self.filter.is_empty() {
            let found = discover(paths, files, &|name| {
                self.filter.iter().any(|text| self.names(text, name))
            });
            if found
                .scenarios
                .iter()
                .any(|scenario| self.includes(scenario))
            {
                return found;
            }
        }
        discover(paths, files, &|_| true)
    }

    /// As [`load`](Self::load), and with every program and archive fit to run.
    pub(crate) fn load_to_run(
        &self,
        registry: &Registry,
        foreign_kinds: bool,
        strict: bool,
    ) -> Result<Vec<Scenario>, Refusal> {
        let scenarios = self.load(
            registry,
            &Validator::new(&registry.components, foreign_kinds),
            strict,
        )?;
        let executables = scenarios.iter().flat_map(Scenario::executables);
        let each_once: BTreeMap<_, _> = executables
            .map(|executable| (&executable.path, executable))
            .collect();
        let mistakes: Vec<_> = each_once
            .values()
            .filter_map(|executable| executable.check().err())
            .collect();
        if mistakes.is_empty() {
            Ok(scenarios)
        } else {
            Err(Refusal {
                exit: Exit::InvalidInput,
                mistakes,
            })
        }
    }

    /// A message for each path, filter and tag that has added nothing to `selected`.
    fn idle_arguments(&self, empty: &[PathBuf], selected: &[Scenario]) -> Vec<String> {
        let paths = empty
            .iter()
            .map(|path| format!("there is no scenario in {}", path.display()));
        let filters = self
            .filter
            .iter()
            .filter(|text| !selected.iter().any(|run| self.names(text, &run.name)));
        let filters = filters.map(|text| format!("`--filter {text}` selects no scenario"));
        let tags = self
            .tag
            .iter()
            .filter(|tag| !selected.iter().any(|scenario| scenario.tags.contains(tag)));
        paths
            .chain(filters)
            .chain(tags.map(|tag| format!("`--tag {tag}` selects no scenario")))
            .collect()
    }

    fn names(&self, text: &str, name: &str) -> bool {
        if self.exact {
            name == text
        } else {
            name.contains(text)
        }
    }

    fn includes(&self, scenario: &Scenario) -> bool {
        (self.filter.is_empty()
            || self
                .filter
                .iter()
                .any(|text| self.names(text, &scenario.name)))
            && (self.tag.is_empty() || self.tag.iter().any(|tag| scenario.tags.contains(tag)))
    }
}

pub(super) fn nothing(cause: &str) -> Refusal {
    Refusal::new(Exit::NothingRun, cause)
}

/// One of several equal parts of the work.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shard {
    /// From 0.
    index: usize,
    count: usize,
}

impl Shard {
    pub(crate) fn number(self) -> usize {
        self.index + 1
    }

    pub(crate) fn has(self, index: usize) -> bool {
        index % self.count == self.index
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text
            .split_once('/')
            .and_then(|(k, n)| k.parse::<usize>().ok().zip(n.parse().ok()));
        match numbers {
            Some((k, count)) if (1..=count).contains(&k) => Ok(Self {
                index: k - 1,
                count,
            }),
            _ => Err("write K/N, with K from 1 to N"),
        }
    }
}

pub(crate) fn parallelism(jobs: Option<NonZeroUsize>) -> usize {
    jobs.or_else(|| std::thread::available_parallelism().ok())
        .map_or(1, NonZeroUsize::get)
}

/// Makes the folder for reports before anything runs, so that a wrong path costs no run.
pub(crate) fn prepare_folder(folder: &Path) -> Result<(), Refusal> {
    let made = fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder).map(drop));
    made.map_err(|error| {
        Refusal::from(Diagnostic::new(format!(
            "cannot write to {}: {error}",
            folder.display()
        )))
    })
}

//! A unit as systemd loads it from a disk.
//!
//! Its settings are those of its own file, or else of its template's, followed by those of its
//! drop-ins in the order of their names. See systemd.unit(5) and systemd.service(5).

use kubestage_kubernetes::host::{BootDisk, UNIT_DIRECTORY};

use super::syntax::{self, Setting};

/// Programs that run the script which they are given.
const SHELLS: [&str; 3] = ["bash", "env", "sh"];

pub(super) struct Unit {
    /// Whether the disk has its file. Otherwise only the drop-ins are known.
    pub has_file: bool,
    /// A masked unit's file is empty.
    pub is_masked: bool,
    /// Those of the file, then those of the drop-ins in order.
    settings: Vec<Setting>,
}

/// Why a unit's `Environment=` gives a script no usable value.
#[derive(Debug, thiserror::Error)]
pub(super) enum VariableError {
    #[error("{0} is not set")]
    Unset(String),
    #[error("{name}={value} is not valid")]
    Invalid { name: String, value: String },
}
/// One `ExecStart=` or the like.
pub(super) struct Command<'a> {
    /// Written with a leading `-`.
    pub may_fail: bool,
    /// The program and its arguments, without quotes.
    pub words: Vec<&'a str>,
}

impl Unit {
    pub fn load(name: &str, disk: BootDisk<'_>) -> Self {
        let template = name
            .split_once('@')
            .zip(name.rsplit_once('.'))
            .map(|((stem, _), (_, kind))| format!("{stem}@.{kind}"));
        let file_of = |name: &str| disk.files.get(&format!("{UNIT_DIRECTORY}/{name}"));
        let file = file_of(name).or_else(|| file_of(&template?));
        let folder = format!("{UNIT_DIRECTORY}/{name}.d/");
        let in_folder = disk
            .files
            .range(folder.clone()..)
            .take_while(|(path, _)| path.starts_with(&folder));
        let dropins = in_folder
            .filter(|(path, _)| path.ends_with(".conf"))
            .map(|(_, file)| file);
        // The render controller refuses a unit that cannot be parsed. If one reaches a disk anyway,
        // it has no settings.
        let texts = file.into_iter().chain(dropins).map(|file| file.text());
        Self {
            has_file: file.is_some(),
            is_masked: file.is_some_and(|file| file.contents.is_empty()),
            settings: texts
                .flat_map(|text| syntax::parse(&text).unwrap_or_default())
                .collect(),
        }
    }

    fn assignments(&self, section: &'static str, key: &'static str) -> impl Iterator<Item = &str> {
        let matching = self
            .settings
            .iter()
            .filter(move |setting| setting.section == section && setting.key == key);
        matching.map(|setting| setting.value.as_str())
    }

    /// The values of a key of `[Service]`. An empty one drops those before it.
    pub fn service(&self, key: &'static str) -> Vec<&str> {
        let values: Vec<_> = self.assignments("Service", key).collect();
        values
            .rsplit(|value| value.is_empty())
            .next()
            .unwrap_or_default()
            .to_vec()
    }

    /// Whether a drop-in has dropped the values that the operating system's own file gives to a key
    /// of `[Service]`.
    pub fn resets(&self, key: &'static str) -> bool {
        self.assignments("Service", key).any(str::is_empty)
    }

    /// The units that a key such as `Requires` names.
    pub fn names(&self, section: &'static str, key: &'static str) -> impl Iterator<Item = &str> {
        self.assignments(section, key)
            .flat_map(str::split_whitespace)
    }

    /// Whether enabling it makes anything start it.
    pub fn is_installable(&self) -> bool {
        self.names("Install", "WantedBy")
            .chain(self.names("Install", "RequiredBy"))
            .next()
            .is_some()
    }

    /// Whether it starts only under a condition, such as that some file exists.
    pub fn is_conditional(&self) -> bool {
        self.settings
            .iter()
            .any(|setting| setting.key.starts_with("Condition") || setting.key == "ExecCondition")
    }

    pub fn commands(&self, key: &'static str) -> Vec<Command<'_>> {
        self.service(key).into_iter().map(Command::parse).collect()
    }

    /// The last value that its `Environment=` lines give to `name`.
    pub fn variable<T: std::str::FromStr>(&self, name: &str) -> Result<T, VariableError> {
        let assignments = self.service("Environment").into_iter().flat_map(words);
        let mut values = assignments.filter_map(|word| word.strip_prefix(name)?.strip_prefix('='));
        let value = values
            .next_back()
            .ok_or_else(|| VariableError::Unset(name.to_owned()))?;
        unquoted(value).parse().map_err(|_| VariableError::Invalid {
            name: name.to_owned(),
            value: value.to_owned(),
        })
    }
}

impl<'a> Command<'a> {
    fn parse(line: &'a str) -> Self {
        let rest = line.trim_start_matches(['-', '@', ':', '+', '!']);
        Self {
            may_fail: line[..line.len() - rest.len()].contains('-'),
            words: words(rest).collect(),
        }
    }

    pub fn program(&self) -> &'a str {
        self.words.first().copied().unwrap_or_default()
    }

    /// The words that do the work: all of them, or those that a shell is told to run.
    pub fn payload(&self) -> &[&'a str] {
        let is_preamble = |word: &&&str| SHELLS.contains(&file_name(word)) || word.starts_with('-');
        &self.words[self.words.iter().take_while(is_preamble).count()..]
    }
}

pub(super) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn unquoted(word: &str) -> &str {
    word.trim_matches(['"', '\''])
}

/// The words of a line. A quoted part is split too, so that the command inside `sh -c "..."` can be
/// recognized.
fn words(line: &str) -> impl DoubleEndedIterator<Item = &str> {
    line.split_whitespace().map(unquoted)
}

//! Runs the program on files in a scratch folder.

use std::{
    fs,
    path::PathBuf,
    process::{Command, Output},
};

use libtest_mimic::Trial;
use regex::Regex;
use tempfile::TempDir;

pub const AS_PROGRAM: &str = "KUBESTAGE_TEST_AS_PROGRAM";

pub fn test(module: &str, name: &str, body: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(
        format!("{}::{name}", module.trim_start_matches("program::")),
        || {
            body();
            Ok(())
        },
    )
}

/// Makes a test of each function.
#[macro_export]
macro_rules! trials {
    ($($function:ident),* $(,)?) => {
        vec![$($crate::support::test(module_path!(), stringify!($function), $function)),*]
    };
}

pub struct Folder(TempDir);

pub struct Ran {
    pub code: Option<i32>,
    /// What it printed, on both streams.
    pub text: String,
}

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn with(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> serde_json::Value {
        self.read(name).parse().unwrap()
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command
            .current_dir(&self.0)
            .args(arguments.split_whitespace());
        command
            .env(AS_PROGRAM, "1")
            .env("KUBESTAGE_RUN_COMMAND", "kubestage run")
            .env("NO_COLOR", "1");
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        self.command(arguments).output().unwrap().into()
    }
}

/// A folder whose `s.yaml` is `scenario`, on a cluster without machines unless it says otherwise.
pub fn scenario(scenario: &str) -> Folder {
    let cluster = if scenario.contains("cluster:") {
        ""
    } else {
        "\ncluster: {topology: none}"
    };
    Folder::new().with("s.yaml", format!("{}{cluster}\n", scenario.trim()))
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        Self {
            code: output.status.code(),
            text: String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into(),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.text);
        self
    }

    #[track_caller]
    pub fn says(self, part: &str) -> Self {
        assert!(
            self.text.contains(part),
            "`{part}` is not in:\n{}",
            self.text
        );
        self
    }

    #[track_caller]
    pub fn lacks(self, part: &str) -> Self {
        assert!(!self.text.contains(part), "`{part}` is in:\n{}", self.text);
        self
    }

    /// The text without what any change to the fakes would move: times, and generated names.
    pub fn steady(&self) -> String {
        let masks = [
            (
                r"cluster +[0-9hms]+  real +[0-9.]+s",
                "cluster [time]  real [time]",
            ),
            (r"\b(at|in) [0-9][0-9.hms]*s?\b", "$1 [time]"),
            (r"-[a-z0-9]{8,10}-[a-z0-9]{5}\b", "-[pod]"),
            (r"\.rs:\d+", ".rs:[line]"),
        ];
        masks
            .iter()
            .fold(self.text.clone(), |text, (pattern, mask)| {
                Regex::new(pattern)
                    .unwrap()
                    .replace_all(&text, *mask)
                    .into()
            })
    }
}

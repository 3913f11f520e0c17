//! The log file of an outside program.
//!
//! The file is rotated at 4 MiB, so that a program which prints without end cannot fill the disk.
//! The last lines are also kept in memory, for a failure's report.

use std::{
    collections::VecDeque,
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
};

use kubestage_cluster::ProgramHealth;

/// A file that has grown this large becomes `NAME.log.1`, in place of the one before.
const LARGEST_FILE: usize = 4 << 20;

pub(super) struct Log {
    path: PathBuf,
    file: File,
    written: usize,
    last_lines: VecDeque<String>,
}

impl Log {
    pub(super) fn create(path: PathBuf) -> io::Result<Self> {
        Ok(Self {
            file: File::create(&path)?,
            path,
            written: 0,
            last_lines: VecDeque::new(),
        })
    }

    /// Adds a line that the process printed.
    pub(super) fn write(&mut self, line: &str) {
        if self.last_lines.len() == ProgramHealth::LINES_KEPT {
            self.last_lines.pop_front();
        }
        self.last_lines.push_back(line.to_owned());
        self.note(line);
    }

    /// Adds a line to the file only. A full disk loses the log, and is no reason to fail the run.
    pub(super) fn note(&mut self, line: &str) {
        if self.written > LARGEST_FILE
            && fs::rename(&self.path, self.path.with_added_extension("1")).is_ok()
            && let Ok(file) = File::create(&self.path)
        {
            self.file = file;
            self.written = 0;
        }
        self.written += line.len() + 1;
        let _ = self.file.write_all(format!("{line}\n").as_bytes());
    }

    pub(super) fn last_lines(&self) -> Vec<String> {
        self.last_lines.iter().cloned().collect()
    }
}

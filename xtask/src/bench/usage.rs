//! The time and memory that a process has used, as Linux reports them under `/proc`.
//!
//! A process's figures vanish when it ends, so a run is sampled while it lasts. `kubestage` does
//! each run in a child process, so the peak memory includes its children's.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::command::output;

/// What a whole run has cost.
pub struct Cost {
    pub time: Duration,
    pub peak_bytes: u64,
}

impl Cost {
    /// The two cells of a table that have its seconds and its peak MiB.
    pub fn cells(&self) -> String {
        format!("{:.2} | {}", self.time.as_secs_f64(), self.peak_bytes >> 20)
    }

    /// The two cells of a table that say how many times `other`'s time and memory it is.
    pub fn ratios(&self, other: &Self) -> String {
        let time = self.time.div_duration_f64(other.time);
        let memory = self.peak_bytes as f64 / other.peak_bytes as f64;
        format!("{time:.1} | {memory:.1}")
    }
}

/// Runs a command, which must succeed.
fn of_run(command: &mut Command) -> Result<Cost> {
    let started = Instant::now();
    let mut peak_bytes = 0;
    let mut child = command.stdout(Stdio::null()).spawn()?;
    loop {
        if let Some(status) = child.try_wait()? {
            ensure!(status.success(), "{command:?} ended with {status}");
            return Ok(Cost {
                time: started.elapsed(),
                peak_bytes,
            });
        }
        peak_bytes = peak_bytes.max(peak(child.id()));
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Runs a scenario so many times, and gives the cost of the run whose time is the median.
pub fn of_scenario(kubestage: &Path, scenario: &serde_json::Value, repeats: usize) -> Result<Cost> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("bench.yaml");
    fs::write(&file, scenario.to_string())?;
    let mut command = Command::new(kubestage);
    command.arg("run").arg(&file).arg("--timeout=20m");
    median_of_runs(&mut command, repeats)
}

/// Runs a command so many times, and gives the cost of the run whose time is the median.
pub fn median_of_runs(command: &mut Command, repeats: usize) -> Result<Cost> {
    let mut costs = (0..repeats)
        .map(|_| of_run(command))
        .collect::<Result<Vec<_>>>()?;
    costs.sort_by_key(|cost| cost.time);
    Ok(costs.swap_remove(repeats / 2))
}

/// Runs a command so many times, and gives the median time. It samples no memory, so it is exact
/// even for a short run.
pub fn median_seconds(command: &mut Command, repeats: usize) -> Result<f64> {
    let mut times = Vec::new();
    for _ in 0..repeats {
        let started = Instant::now();
        output(command)?;
        times.push(started.elapsed());
    }
    times.sort();
    Ok(times[repeats / 2].as_secs_f64())
}

/// The processor time of all the processes that this one has waited for, and of theirs.
pub fn processor_time_of_children() -> Result<Duration> {
    let stat = fs::read_to_string("/proc/self/stat")?;
    // `cutime` and `cstime` are fields 16 and 17. Field 2 is the program's name in brackets, which
    // may have spaces, so count from its end.
    let fields = stat
        .rsplit_once(')')
        .map_or("", |(_, rest)| rest)
        .split_whitespace();
    let ticks: u64 = fields
        .skip(13)
        .take(2)
        .map(str::parse::<u64>)
        .sum::<Result<_, _>>()?;
    Ok(Duration::from_secs_f64(
        ticks as f64 / rustix::param::clock_ticks_per_second() as f64,
    ))
}

/// The bytes that a process has resident.
pub fn resident(pid: u32) -> u64 {
    status(pid, "VmRSS:")
}

/// The most bytes that a process and its children have had resident.
pub fn peak(pid: u32) -> u64 {
    let children: String = of_threads(pid, "children").collect();
    let children = children
        .split_whitespace()
        .filter_map(|child| child.parse().ok());
    status(pid, "VmHWM:") + children.map(peak).sum::<u64>()
}

/// The processor time of the threads that a process has now.
pub fn processor_time(pid: u32) -> Duration {
    let nanoseconds =
        of_threads(pid, "schedstat").filter_map(|text| text.split(' ').next()?.parse::<u64>().ok());
    Duration::from_nanos(nanoseconds.sum())
}

/// An amount of memory from the process's `status` file, in bytes. It is 0 once the process has
/// ended.
fn status(pid: u32, field: &str) -> u64 {
    let status = fs::read_to_string(folder(pid).join("status")).unwrap_or_default();
    let kib = status.lines().find_map(|line| {
        line.strip_prefix(field)?
            .trim()
            .strip_suffix(" kB")?
            .parse::<u64>()
            .ok()
    });
    kib.unwrap_or_default() * 1024
}

fn of_threads(pid: u32, file: &str) -> impl Iterator<Item = String> {
    let threads = fs::read_dir(folder(pid).join("task"))
        .into_iter()
        .flatten()
        .flatten();
    threads.filter_map(move |thread| fs::read_to_string(thread.path().join(file)).ok())
}

fn folder(pid: u32) -> PathBuf {
    ["/proc", &pid.to_string()].iter().collect()
}

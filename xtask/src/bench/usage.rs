//! What a running process has used, as Linux reports it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

/// Of a whole run.
pub struct Cost {
    pub time: Duration,
    pub peak_bytes: u64,
}

impl Cost {
    /// The two cells of a table that say how many times `other`'s time and memory it is.
    pub fn ratios(&self, other: &Self) -> String {
        let time = self.time.div_duration_f64(other.time);
        let memory = self.peak_bytes as f64 / other.peak_bytes as f64;
        format!("{time:.1} | {memory:.1}")
    }
}

/// Runs a command, which must succeed.
pub fn of_run(command: &mut Command) -> Result<Cost> {
    let started = Instant::now();
    let mut peak_bytes = 0;
    let mut child = command.stdout(Stdio::null()).spawn()?;
    loop {
        if let Some(status) = child.try_wait()? {
            ensure!(status.success(), "{command:?} ended with {status}");
            return Ok(Cost { time: started.elapsed(), peak_bytes });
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
    let mut costs = (0..repeats).map(|_| of_run(&mut command)).collect::<Result<Vec<_>>>()?;
    costs.sort_by_key(|cost| cost.time);
    Ok(costs.swap_remove(repeats / 2))
}

/// The processor time of all the processes that this one has waited for, and of theirs.
pub fn processor_time_of_children() -> Result<Duration> {
    let stat = fs::read_to_string("/proc/self/stat")?;
    // `cutime` and `cstime` are fields 16 and 17. The second is the program's name, which may have spaces.
    let fields = stat.rsplit_once(')').map_or("", |(_, rest)| rest).split_whitespace();
    let ticks: u64 = fields.skip(13).take(2).map(str::parse::<u64>).sum::<Result<_, _>>()?;
    Ok(Duration::from_secs_f64(ticks as f64 / rustix::param::clock_ticks_per_second() as f64))
}

/// The bytes that a process has resident.
pub fn resident(pid: u32) -> u64 {
    status(pid, "VmRSS:")
}

/// The most bytes that a process and its children have had resident.
pub fn peak(pid: u32) -> u64 {
    let children: String = of_threads(pid, "children").collect();
    status(pid, "VmHWM:") + children.split_whitespace().filter_map(|child| child.parse().ok()).map(peak).sum::<u64>()
}

/// The processor time of the threads that a process has now.
pub fn processor_time(pid: u32) -> Duration {
    let nanoseconds = of_threads(pid, "schedstat").filter_map(|text| text.split(' ').next()?.parse::<u64>().ok());
    Duration::from_nanos(nanoseconds.sum())
}

fn status(pid: u32, field: &str) -> u64 {
    let status = fs::read_to_string(folder(pid).join("status")).unwrap_or_default();
    let kib = status.lines().find_map(|line| line.strip_prefix(field)?.trim().strip_suffix(" kB")?.parse::<u64>().ok());
    kib.unwrap_or_default() * 1024
}

fn of_threads(pid: u32, file: &str) -> impl Iterator<Item = String> {
    let threads = fs::read_dir(folder(pid).join("task")).into_iter().flatten().flatten();
    threads.filter_map(move |thread| fs::read_to_string(thread.path().join(file)).ok())
}

fn folder(pid: u32) -> PathBuf {
    ["/proc", &pid.to_string()].iter().collect()
}

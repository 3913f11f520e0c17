//! Measures how the API server's time and memory grow with its watchers.
//!
//! wrk holds the watches open, and counts the bytes that they receive. Meanwhile kubectl creates
//! ConfigMaps, each of which the server must send to every watcher.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::load::{self, ConfigMaps, OBJECT_BYTES, OBJECTS};
use super::usage::{self, Cost};
use crate::command::output;
use crate::served::Served;

const WATCH: &str = "wrk.path = wrk.path .. '?watch=true'\ndone = function(summary) print('bytes:', summary.bytes) end";
/// Enough time for every watcher to connect.
const HEAD_START: Duration = Duration::from_secs(3);

pub fn run(kubestage: &Path) -> Result<()> {
    let few = measure(kubestage, 50)?;
    let many = measure(kubestage, 500)?;
    println!(
        "| Watchers | CPU seconds | Peak MiB | Time ratio | Memory ratio |\n|---|---|---|---|---|"
    );
    println!("| 50 | {} | | |", cells(&few));
    println!("| 500 | {} | {} |", cells(&many), many.ratios(&few));
    Ok(())
}

fn cells(cost: &Cost) -> String {
    format!(
        "{:.2} | {:.0}",
        cost.time.as_secs_f64(),
        cost.peak_bytes as f64 / f64::from(1 << 20)
    )
}

/// The server's CPU time and peak memory for sending every new object to every watcher.
fn measure(kubestage: &Path, watchers: usize) -> Result<Cost> {
    let served = Served::start(kubestage, &["--api-only"])?;
    let maps = ConfigMaps::of(&served.kubeconfig())?;
    let pid = served.pid();
    let mut wrk = maps.wrk(watchers, 10, WATCH)?;
    let watching = std::thread::spawn(move || output(&mut wrk));
    std::thread::sleep(HEAD_START);
    let before = usage::processor_time(pid);
    maps.fill()?;
    let received = load::figure(&watching.join().expect("wrk's thread panicked")?, "bytes:")?;
    ensure!(
        received > (watchers * OBJECTS * OBJECT_BYTES) as f64,
        "the watchers got only {received} bytes"
    );
    Ok(Cost {
        time: usage::processor_time(pid) - before,
        peak_bytes: usage::peak(pid),
    })
}

//! How the API server's time and memory grow with its watchers.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::load::{self, ConfigMaps, OBJECT_BYTES, OBJECTS};
use super::usage;
use crate::control_plane::output;
use crate::served::Served;

const WATCH: &str = "wrk.path = wrk.path .. '?watch=true'\ndone = function(summary) print('bytes:', summary.bytes) end";
/// Enough for every watcher to connect.
const HEAD_START: Duration = Duration::from_secs(3);

pub fn run(kubestage: &Path) -> Result<()> {
    let [(few_time, few_peak), (time, peak)] = [measure(kubestage, 50)?, measure(kubestage, 500)?];
    println!("| Watchers | CPU seconds | Peak MiB | Time ratio | Memory ratio |\n|---|---|---|---|---|");
    println!("| 50 | {few_time:.2} | {few_peak:.0} | | |");
    println!("| 500 | {time:.2} | {peak:.0} | {:.1} | {:.1} |", time / few_time, peak / few_peak);
    Ok(())
}

/// The server's CPU seconds and peak MiB for sending every new object to every watcher.
fn measure(kubestage: &Path, watchers: usize) -> Result<(f64, f64)> {
    let served = Served::start(kubestage, &["--api-only"])?;
    let maps = ConfigMaps::of(&served.kubeconfig())?;
    let pid = served.pid();
    let mut wrk = maps.wrk(watchers, 10, WATCH)?;
    let watching = std::thread::spawn(move || output(&mut wrk));
    std::thread::sleep(HEAD_START);
    let before = usage::processor_time(pid);
    maps.fill()?;
    let received = load::figure(&watching.join().expect("wrk's thread panicked")?, "bytes:")?;
    ensure!(received > (watchers * OBJECTS * OBJECT_BYTES) as f64, "the watchers got only {received} bytes");
    Ok(((usage::processor_time(pid) - before).as_secs_f64(), usage::peak(pid) as f64 / f64::from(1 << 20)))
}

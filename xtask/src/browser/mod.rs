//! `cargo xtask browser`: opens a report in Chromium, and uses it as a person would.
//!
//! `page.yaml` gives a report with one run that passes and one that fails. The script `drive.js` is
//! added to that page, works its controls, and writes its verdict into the page's title. Headless
//! Chromium prints the finished page, and the title is read from that.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::command::{find_program, output};
use crate::workspace;

pub fn run() -> Result<()> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("page.yaml"), include_str!("page.yaml"))?;
    let ran = Command::new(workspace::build("kubestage")?)
        .current_dir(&folder)
        .args(["run", "page.yaml", "--out", "."])
        .output()?;
    ensure!(
        ran.status.code() == Some(1),
        "one of the two runs should fail:\n{}",
        String::from_utf8_lossy(&ran.stdout)
    );

    let page = folder.path().join("report.html");
    let driver = format!("<script>{}</script></body>", include_str!("drive.js"));
    fs::write(
        &page,
        fs::read_to_string(&page)?.replace("</body>", &driver),
    )?;
    let mut chromium = Command::new(find_program("chromium")?);
    // The page is the one just written, and containers seldom allow a sandbox.
    chromium.args([
        "--headless",
        "--no-sandbox",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]);
    chromium.args([
        "--window-size=1400,1000",
        "--virtual-time-budget=5000",
        "--dump-dom",
    ]);
    let dom = output(
        chromium
            .arg(format!(
                "--user-data-dir={}",
                folder.path().join("profile").display()
            ))
            .arg(&page),
    )?;
    let verdict = dom
        .split("<title>")
        .nth(1)
        .and_then(|rest| rest.split("</title>").next())
        .context("Chromium showed no page")?;
    ensure!(verdict.starts_with("passed"), "report.html: {verdict}");
    println!("report.html: {verdict}");
    Ok(())
}

//! Writes what a run leaves in its folder under `--out`: the trace, and the logs of its processes.
//!
//! The trace has a line of JSON for each write in the journal. Everything passes through the
//! redactor on its way, so no file has a Secret's value.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::Path,
};

use kubestage_cluster::ImageBehaviour;

use crate::{
    journal::{GroupResource, Journal},
    object::pod_spec,
    redact::Redactor,
    scenario::folder_name,
    world::World,
};

pub(super) const TRACE_FILE: &str = "trace.jsonl";

pub(super) fn write_trace(journal: &Journal, redactor: &Redactor, folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut file = BufWriter::new(File::create(folder.join(TRACE_FILE))?);
    for entry in journal
        .entries(None)
        .iter()
        .filter(|entry| entry.is_write())
    {
        serde_json::to_writer(&mut file, &entry.trace_line_with(&redactor.json(entry)))?;
        file.write_all(b"\n")?;
    }
    file.flush()
}

/// Copies the logs of the outside programs, which are the files in and below `logs`.
pub(super) fn copy_logs(logs: &Path, redactor: &Redactor, folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(logs).into_iter().flatten() {
        let entry = entry?;
        let target = folder.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            copy_logs(&entry.path(), redactor, &target)?;
        } else {
            fs::create_dir_all(folder)?;
            fs::write(
                target,
                redactor.text(&String::from_utf8_lossy(&fs::read(entry.path())?)),
            )?;
        }
    }
    Ok(())
}

/// Writes the log of each pod that has an executable, as `pods/NAMESPACE/NAME.log`.
pub(super) fn write_pod_logs(world: &World, redactor: &Redactor, folder: &Path) -> io::Result<()> {
    let executables = world.cluster.executables();
    if executables.is_empty() {
        return Ok(());
    }
    for pod in world.journal.current(&GroupResource::new("", "pods")) {
        let object = pod.value();
        let mut images = pod_spec::images(&object["spec"]);
        if images.any(|image| {
            executables
                .iter()
                .any(|it| ImageBehaviour::covers(&it.image, image))
        }) {
            let lines = crate::world::read_only::pod_log(
                world.cluster.machines(),
                &pod.namespace,
                &pod.name,
            );
            let path = folder
                .join("pods")
                .join(folder_name(&format!("{}/{}", pod.namespace, pod.name)));
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            let text: String = lines.iter().flat_map(|line| [&line.text, "\n"]).collect();
            fs::write(path.with_added_extension("log"), redactor.text(&text))?;
        }
    }
    Ok(())
}

//! Recognises the input files of kustomize and Helm, which look like manifests or scenarios and are
//! neither.
//!
//! In a folder of scenarios they are skipped. Given as manifests they are refused, with the command
//! that makes manifests of them.

use std::path::Path;

use super::{Diagnostic, Files};
use crate::system::quoted;

/// A tool that makes manifests, with the folder that it would be run on.
pub(crate) enum Tool<'a> {
    Kustomize(&'a Path),
    Helm(&'a Path),
}

impl<'a> Tool<'a> {
    /// The tool whose input `file` is. A chart's `crds` are plain manifests.
    pub(crate) fn owning(file: &'a Path, files: &Files) -> Option<Self> {
        let name = file.file_stem()?.to_string_lossy().to_lowercase();
        if ["kustomization", "kustomizeconfig"].contains(&name.as_str()) {
            return file.parent().map(Self::Kustomize);
        }
        let chart = file
            .ancestors()
            .skip(1)
            .find(|folder| files.is_file(&folder.join("Chart.yaml")))?;
        let is_helms = match file.strip_prefix(chart).ok()?.parent()?.iter().next() {
            Some(folder) => folder == "templates" || folder == "ci",
            None => name == "chart" || name == "requirements" || name.contains("values"),
        };
        is_helms.then_some(Self::Helm(chart))
    }

    /// The refusal of `file` as a manifest, which says what to do.
    pub(super) fn refusal(&self, file: &Path) -> Diagnostic {
        let file = file.display();
        match self {
            Self::Kustomize(_) => Diagnostic::new(format!(
                "{file} is input for kustomize, and no manifest"
            ))
            .help("name the folder whose kustomization is to be applied, and not one above it"),
            Self::Helm(_) => Diagnostic::new(format!(
                "{file} is input for Helm, which kubestage does not run"
            ))
            .help(self.advice()),
        }
    }

    /// How to get plain manifests out of the tool itself.
    pub(super) fn advice(&self) -> String {
        let (command, folder) = match self {
            Self::Kustomize(folder) => ("kubectl kustomize", folder),
            Self::Helm(folder) => ("helm template --include-crds", folder),
        };
        let folder = if folder.as_os_str().is_empty() {
            ".".to_owned()
        } else {
            quoted(&folder.to_string_lossy())
        };
        format!("run `{command} {folder} > manifests.yaml`, and name that file in the scenario")
    }
}

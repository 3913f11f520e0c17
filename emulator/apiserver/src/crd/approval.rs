//! The annotation that a definition in one of Kubernetes' own groups must have, to say who approved
//! its API.
//!
//! Validation refuses a definition without it, and the controller reports it in a condition.
//!
//! Upstream: `k8s.io/apiextensions-apiserver/pkg/apihelpers/helpers.go`,
//! `k8s.io/apiextensions-apiserver/pkg/controller/apiapproval/apiapproval_controller.go`.

use std::mem::discriminant;

use serde_json::Value;

use crate::field::Field;
use crate::golang::url::Url;
use crate::json::Json;

const ANNOTATION: &str = "api-approved.kubernetes.io";
const SEE: &str = "see https://github.com/kubernetes/enhancements/pull/1111";

/// What the annotation says. Each case prints as the message of the definition's condition, or of
/// its refusal.
#[derive(Debug, thiserror::Error)]
pub(super) enum Approval<'a> {
    #[error("approved in {0}")]
    Approved(&'a str),
    #[error("not approved: {0:?}")]
    Waived(&'a str),
    #[error("protected groups must have approval annotation {ANNOTATION:?}, {SEE}")]
    Missing,
    #[error(
        "protected groups must have approval annotation {ANNOTATION:?} with either a URL or a reason starting with \
         \"unapproved\", {SEE}"
    )]
    Invalid,
}

impl<'a> Approval<'a> {
    /// `None` if the definition's group needs no approval.
    pub(super) fn of(definition: &'a Value) -> Option<Self> {
        let group = format!(".{}", definition.text("spec.group"));
        if !group.ends_with(".k8s.io") && !group.ends_with(".kubernetes.io") {
            return None;
        }
        Some(
            match definition.annotation(ANNOTATION).unwrap_or_default() {
                "" => Self::Missing,
                text if text.starts_with("unapproved") => Self::Waived(text),
                text if Url::parse_request(text).is_ok_and(|url| !url.host.is_empty()) => {
                    Self::Approved(text)
                }
                _ => Self::Invalid,
            },
        )
    }

    pub(super) fn reason(&self) -> &'static str {
        match self {
            Self::Approved(_) => "ApprovedAnnotation",
            Self::Waived(_) => "UnapprovedAnnotation",
            Self::Missing => "MissingAnnotation",
            Self::Invalid => "InvalidAnnotation",
        }
    }
}

pub(super) fn validate(definition: &Field, old: Option<&Value>) {
    let Some(approval) = Approval::of(definition.value) else {
        return;
    };
    // An update may leave the annotation as wrong as it was.
    if old
        .and_then(Approval::of)
        .is_some_and(|before| discriminant(&before) == discriminant(&approval))
    {
        return;
    }
    let annotations = definition.get("metadata.annotations");
    match approval {
        Approval::Missing => annotations.key(ANNOTATION).required(approval),
        Approval::Invalid => annotations.key(ANNOTATION).invalid(approval),
        Approval::Approved(_) | Approval::Waived(_) => {}
    }
}

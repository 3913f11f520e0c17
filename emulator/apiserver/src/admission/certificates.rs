//! The three admission plugins of certificate signing requests.
//!
//! The right to write a request's `approval` or `status` is not enough: a user also needs the verb
//! `approve` or `sign` on its signer.
//!
//! Upstream: `k8s.io/kubernetes/plugin/pkg/admission/certificates/approval/admission.go`,
//! `k8s.io/kubernetes/plugin/pkg/admission/certificates/signing/admission.go`,
//! `k8s.io/kubernetes/plugin/pkg/admission/certificates/subjectrestriction/admission.go`.

use serde_json::Value;

use super::plugins::forbidden;
use crate::auth::rbac;
use crate::call::Call;
use crate::json::{self, Json};
use crate::kinds::certificates::subject_organizations;
use crate::request::Target;
use crate::status::Result;

const CLIENT_SIGNER: &str = "kubernetes.io/kube-apiserver-client";

/// Nobody may ask for a client certificate that bypasses authorization.
pub(super) fn restrict_subject(call: &Call, request: &Value) -> Result<()> {
    if request.text("spec.signerName") != CLIENT_SIGNER {
        return Ok(());
    }
    // A request that cannot be read has no groups. Validation has already refused it.
    let pem = json::decode_base64(request.text("spec.request")).ok();
    let groups = pem.and_then(|pem| subject_organizations(&pem));
    if groups.is_some_and(|groups| groups.iter().any(|group| group == "system:masters")) {
        let cause =
            format!("use of {CLIENT_SIGNER} signer with system:masters group is not allowed");
        return Err(forbidden(call, request, cause));
    }
    Ok(())
}

pub(super) fn check_approver(call: &Call, old: &Value) -> Result<()> {
    require(call, "approve", old.text("spec.signerName"))
}

pub(super) fn check_signer(call: &Call, request: &Value, old: &Value) -> Result<()> {
    let is_unchanged = ["status.certificate", "status.conditions"]
        .iter()
        .all(|path| request.at(path) == old.at(path));
    if is_unchanged {
        Ok(())
    } else {
        require(call, "sign", old.text("spec.signerName"))
    }
}

/// A rule may name the signer, or all the signers of its domain as `example.com/*`.
fn require(call: &Call, verb: &str, signer: &str) -> Result<()> {
    let whole_domain = format!("{}/*", signer.split('/').next().unwrap_or_default());
    let may = |name| {
        let target = Target {
            verb,
            group: "certificates.k8s.io",
            resource: "signers",
            name,
            ..Target::default()
        };
        rbac::allows(call.server, call.user, &target)
    };
    if may(signer) || may(&whole_domain) {
        return Ok(());
    }
    Err(call.subject().forbidden(format_args!(
        "user not permitted to {verb} requests with signerName {signer:?}"
    )))
}

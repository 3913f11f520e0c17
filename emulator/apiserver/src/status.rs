//! Errors as the API reports them: `Status` objects.
//!
//! Every stage fails with an [`ApiError`], which has the HTTP code, the reason and the message. A
//! [`Subject`] words the errors that are about one object.
//!
//! Upstream: `k8s.io/apimachinery/pkg/api/errors/errors.go`.

use std::fmt::Display;

use serde_json::{Value, json};

use crate::field_error::{FieldError, aggregate};
use crate::json::Json;

pub(crate) type Result<T, E = ApiError> = std::result::Result<T, E>;

#[derive(Clone, Debug)]
pub(crate) struct ApiError {
    pub(crate) code: u16,
    pub(crate) reason: String,
    pub(crate) message: String,
    pub(crate) details: Value,
}

/// What an error is about: a resource or kind, and perhaps one object of it.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub(crate) group: &'a str,
    pub(crate) kind: &'a str,
    pub(crate) name: &'a str,
}

impl<'a> Subject<'a> {
    pub(crate) fn new(group: &'a str, kind: &'a str, name: &'a str) -> Self {
        Self { group, kind, name }
    }

    /// The name with its group, such as `deployments.apps`.
    pub(crate) fn qualified(self) -> String {
        if self.group.is_empty() {
            self.kind.to_owned()
        } else {
            format!("{}.{}", self.kind, self.group)
        }
    }

    pub(crate) fn details(self) -> Value {
        let fields = [
            ("name", self.name),
            ("group", self.group),
            ("kind", self.kind),
        ];
        fields
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .collect()
    }

    fn error(self, code: u16, reason: &str, message: String) -> ApiError {
        ApiError {
            details: self.details(),
            ..ApiError::new(code, reason, message)
        }
    }

    pub(crate) fn not_found(self) -> ApiError {
        self.error(
            404,
            "NotFound",
            format!("{} {:?} not found", self.qualified(), self.name),
        )
    }

    pub(crate) fn already_exists(self) -> ApiError {
        self.error(
            409,
            "AlreadyExists",
            format!("{} {:?} already exists", self.qualified(), self.name),
        )
    }

    pub(crate) fn conflict(self, cause: impl Display) -> ApiError {
        let message = format!(
            "Operation cannot be fulfilled on {} {:?}: {cause}",
            self.qualified(),
            self.name
        );
        self.error(409, "Conflict", message)
    }

    pub(crate) fn modified(self) -> ApiError {
        self.conflict("the object has been modified; please apply your changes to the latest version and try again")
    }

    pub(crate) fn forbidden(self, cause: impl Display) -> ApiError {
        let message = match (self.kind, self.name) {
            ("", _) => format!("forbidden: {cause}"),
            (_, "") => format!("{} is forbidden: {cause}", self.qualified()),
            (_, name) => format!("{} {name:?} is forbidden: {cause}", self.qualified()),
        };
        self.error(403, "Forbidden", message)
    }

    pub(crate) fn invalid(self, errors: &[FieldError]) -> ApiError {
        let message = format!(
            "{} {:?} is invalid: {}",
            self.qualified(),
            self.name,
            aggregate(errors)
        );
        errors
            .iter()
            .map(FieldError::to_cause)
            .fold(self.error(422, "Invalid", message), ApiError::with_cause)
    }

    /// Fails if there are any `errors`.
    pub(crate) fn check(self, errors: &[FieldError]) -> Result<()> {
        if errors.is_empty() {
            Ok(())
        } else {
            Err(self.invalid(errors))
        }
    }
}

impl ApiError {
    pub(crate) fn new(code: u16, reason: &str, message: impl Display) -> Self {
        Self {
            code,
            reason: reason.to_owned(),
            message: message.to_string(),
            details: Value::Null,
        }
    }

    pub(crate) fn bad_request(message: impl Display) -> Self {
        Self::new(400, "BadRequest", message)
    }

    pub(crate) fn internal(cause: impl Display) -> Self {
        let error = Self::new(
            500,
            "InternalError",
            format_args!("Internal error occurred: {cause}"),
        );
        error.with_cause(json!({"message": cause.to_string()}))
    }

    /// A failure that the real server passes on without giving it a reason.
    pub(crate) fn unclassified(message: impl Display) -> Self {
        Self::new(500, "", message)
    }

    pub(crate) fn unknown_path() -> Self {
        Subject::new("", "", "").error(
            404,
            "NotFound",
            "the server could not find the requested resource".into(),
        )
    }

    pub(crate) fn method_not_allowed() -> Self {
        let message = "the server does not allow this method on the requested resource";
        Subject::new("", "", "").error(405, "MethodNotAllowed", message.into())
    }

    /// A patch that cannot be applied. The real server keeps the cause to itself.
    pub(crate) fn rejected() -> Self {
        let message = "the server rejected our request due to an error in our request";
        Subject::new("", "", "").error(422, "Invalid", message.into())
    }

    pub(crate) fn too_large(cause: impl Display) -> Self {
        Self::new(
            413,
            "RequestEntityTooLarge",
            format_args!("Request entity too large: {cause}"),
        )
    }

    pub(crate) fn with_cause(mut self, cause: Value) -> Self {
        self.details.push("causes", cause);
        self
    }

    pub(crate) fn retry_after(mut self, seconds: u32) -> Self {
        self.details.set("retryAfterSeconds", seconds);
        self
    }

    pub(crate) fn to_status(&self) -> Value {
        let mut status = json!({
            "kind": "Status", "apiVersion": "v1", "metadata": {},
            "status": "Failure", "message": self.message, "code": self.code,
        });
        status.set_non_empty("reason", &self.reason);
        status.set("details", self.details.clone());
        status
    }
}

pub(crate) fn success() -> Value {
    json!({"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success"})
}

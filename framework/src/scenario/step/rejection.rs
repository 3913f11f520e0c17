//! The `rejected` of a step: the refusal that its write must get from the API server.
//!
//! It names a status code, a part of the message, or both. It must name one, as the step would
//! otherwise pass for any mistake in its write.

use regex::Regex;
use serde_json::Value;

use crate::{
    check::regex_of,
    input::{Diagnostic, Key, Node, schema_only},
};

const KEYS: [Key; 2] = [
    Key::of::<u16>("code", "The HTTP status, such as 422."),
    Key::of::<Value>("message", "A part of the message, or `{regex: ...}`."),
];

schema_only!(RejectedSpec, |generator| Key::object_schema(
    "The refusal that a write must get.",
    &KEYS,
    generator
));

/// The refusal that a write must get.
#[derive(Clone, Debug)]
pub(crate) struct Rejection {
    pub(crate) code: Option<u16>,
    pub(crate) message: Option<Regex>,
}

impl std::fmt::Display for Rejection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let code = self
            .code
            .map(|code| format!(" with code {code}"))
            .unwrap_or_default();
        let message = self
            .message
            .as_ref()
            .map(|regex| format!(" whose message has /{regex}/"))
            .unwrap_or_default();
        write!(f, "a refusal{code}{message}")
    }
}

impl Rejection {
    /// Whether a refusal is the one that it asks for.
    pub(crate) fn fits(&self, code: u16, message: &str) -> bool {
        self.code.is_none_or(|wanted| wanted == code)
            && self.message.as_ref().is_none_or(|it| it.is_match(message))
    }

    pub(super) fn compile(node: &Node) -> Result<Self, Diagnostic> {
        node.check_keys(&KEYS)?;
        let code = node.read_key("code")?;
        let message = node.get("message").map(message_pattern).transpose()?;
        if code.is_none() && message.is_none() {
            return Err(node.error(
                "`rejected` needs a `code` or a `message`, or any mistake in the write would pass",
            ));
        }
        Ok(Self { code, message })
    }
}

fn message_pattern(message: &Node) -> Result<Regex, Diagnostic> {
    match (message.text(), message.get("regex")) {
        (Some(part), _) => Regex::new(&regex::escape(part)).map_err(|error| message.error(error)),
        (_, Some(pattern)) if message.pairs().len() == 1 => regex_of(pattern, false),
        _ => Err(message.error("expected a part of the message, or `{regex: ...}`")),
    }
}

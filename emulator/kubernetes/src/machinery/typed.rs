//! Gives a JSON value its Rust type.
//!
//! It goes by way of text, which the informers read too. serde makes code for each pair of a type and a source, and for a
//! second source of Kubernetes' types that would be megabytes of program and half a minute of build.

use serde::de::{DeserializeOwned, Error};
use serde_json::Value;

/// As `serde_json::from_value`.
pub fn typed<T: DeserializeOwned>(value: &Value) -> serde_json::Result<T> {
    serde_json::from_str(&value.to_string()).map_err(without_position)
}

/// Nobody has seen the text that it is a position in.
fn without_position(error: serde_json::Error) -> serde_json::Error {
    let position = format!(" at line {} column {}", error.line(), error.column());
    serde_json::Error::custom(error.to_string().trim_end_matches(&position))
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;

    #[test]
    fn an_error_names_the_misfit_and_no_position() {
        let error = super::typed::<Pod>(&serde_json::json!({"spec": {"hostNetwork": "yes"}})).unwrap_err();
        assert_eq!(error.to_string(), r#"invalid type: string "yes", expected a boolean"#);
    }
}

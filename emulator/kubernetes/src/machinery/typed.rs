//! Gives a JSON value its Rust type.
//!
//! The value is printed and then parsed, which reuses the code that the informers parse with. serde
//! generates code for each pair of a type and a source, so `serde_json::from_value` on Kubernetes'
//! types would add megabytes to the program and half a minute to its build.

use serde::de::{DeserializeOwned, Error};
use serde_json::Value;

/// Does what `serde_json::from_value` does.
pub fn typed<T: DeserializeOwned>(value: &Value) -> serde_json::Result<T> {
    serde_json::from_str(&value.to_string()).map_err(without_position)
}

/// Takes the line and column out of an error, since they refer to a text that the user has never
/// seen.
fn without_position(error: serde_json::Error) -> serde_json::Error {
    let position = format!(" at line {} column {}", error.line(), error.column());
    serde_json::Error::custom(error.to_string().trim_end_matches(&position))
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;

    #[test]
    fn an_error_names_the_misfit_and_no_position() {
        let error =
            super::typed::<Pod>(&serde_json::json!({"spec": {"hostNetwork": "yes"}})).unwrap_err();
        assert_eq!(
            error.to_string(),
            r#"invalid type: string "yes", expected a boolean"#
        );
    }
}

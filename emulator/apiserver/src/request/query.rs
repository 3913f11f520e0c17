//! The parameters of a request's query string.
//!
//! Booleans and numbers are read as Go's conversion of options reads them, with its error for a bad
//! number.
//!
//! Upstream: `k8s.io/apimachinery/pkg/runtime/conversion.go`.

use crate::status::{ApiError, Result};

/// The query string. Of a repeated key, `get` gives the first value.
#[derive(Clone, Default)]
pub(crate) struct Query(Vec<(String, String)>);

impl Query {
    pub(crate) fn parse(text: &str) -> Self {
        Self(
            form_urlencoded::parse(text.as_bytes())
                .into_owned()
                .collect(),
        )
    }

    pub(crate) fn all<'a>(&'a self, key: &str) -> impl Iterator<Item = &'a str> {
        self.0
            .iter()
            .filter(move |(each, _)| each == key)
            .map(|(_, value)| value.as_str())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn find(&self, key: &str) -> Option<&str> {
        self.all(key).next()
    }

    pub(crate) fn get(&self, key: &str) -> &str {
        self.find(key).unwrap_or_default()
    }

    /// Anything but `0` and `false` is true.
    pub(crate) fn switch(&self, key: &str) -> Option<bool> {
        self.find(key)
            .map(|value| value != "0" && !value.eq_ignore_ascii_case("false"))
    }

    pub(crate) fn flag(&self, key: &str) -> bool {
        self.switch(key) == Some(true)
    }

    pub(crate) fn int(&self, key: &str) -> Result<Option<i64>> {
        let invalid = |text| {
            ApiError::bad_request(format_args!(
                "strconv.ParseInt: parsing {text:?}: invalid syntax"
            ))
        };
        self.find(key)
            .map(|text| text.parse().map_err(|_| invalid(text)))
            .transpose()
    }
}

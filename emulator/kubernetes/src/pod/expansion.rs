//! Expands the `$(NAME)` references in a container's command, arguments, variables and mount paths.
//!
//! A reference to an unknown variable stays in the text, and what is put in is not expanded again.
//!
//! Upstream: `k8s.io/kubernetes/third_party/forked/golang/expansion/expand.go`.

use std::collections::BTreeMap;

/// Replaces each `$(NAME)` that `variables` has. `$$` stands for `$`.
pub(crate) fn expand(text: &str, variables: &BTreeMap<String, String>) -> String {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('$') {
        expanded.push_str(before);
        let reference = after
            .strip_prefix('(')
            .and_then(|inner| inner.split_once(')'));
        if let Some((name, remainder)) = reference
            && let Some(value) = variables.get(name)
        {
            expanded.push_str(value);
            rest = remainder;
        } else {
            expanded.push('$');
            rest = after.strip_prefix('$').unwrap_or(after);
        }
    }
    expanded + rest
}

#[cfg(test)]
mod tests {
    #[test]
    fn unknown_and_escaped_references_stay_as_text() {
        let variables = [("A".to_owned(), "$(A)x".to_owned())].into();
        assert_eq!(
            super::expand("$(A) $(B) $$(A) $ $(A", &variables),
            "$(A)x $(B) $(A) $ $(A"
        );
    }
}

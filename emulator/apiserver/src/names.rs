//! The formats of names, labels and other short strings.
//!
//! Each rule returns its complaints in the API's words. Those quote a regular expression, but the
//! rules test the bytes directly, which is quicker.
//!
//! Upstream: `k8s.io/apimachinery/pkg/util/validation/validation.go`,
//! `k8s.io/apimachinery/pkg/api/validation/path/name.go`.

/// Returns what is wrong with a name, or nothing if it is valid.
pub(crate) type Rule = fn(&str) -> Vec<String>;

const LABEL: &str = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
const SUBDOMAIN: &str = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*";
const QUALIFIED: &str = "([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]";

/// The complaint about a name that does not match its format.
fn mismatch(rule: &str, regex: &str, examples: &[&str]) -> String {
    let examples: Vec<_> = examples
        .iter()
        .map(|example| format!("'{example}', "))
        .collect();
    format!(
        "{rule} (e.g. {}regex used for validation is '{regex}')",
        examples.join(" or ")
    )
}

/// The complaint about the length of `text` if it is over `limit`, and then `complaint`.
fn complaints(text: &str, limit: usize, complaint: Option<String>) -> Vec<String> {
    let too_long = (text.len() > limit).then(|| format!("must be no more than {limit} characters"));
    too_long.into_iter().chain(complaint).collect()
}

/// Whether `text` starts and ends with `edge` characters, and has only those and `inner` ones.
fn is_word(text: &str, edge: fn(&u8) -> bool, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(edge)
        && bytes.last().is_some_and(edge)
        && bytes.iter().all(|byte| edge(byte) || inner.contains(byte))
}

fn is_label(text: &str) -> bool {
    is_word(text, is_lower_or_digit, b"-")
}

fn is_lower_or_digit(byte: &u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'0'..=b'9')
}

fn is_qualified(text: &str) -> bool {
    is_word(text, u8::is_ascii_alphanumeric, b"-_.")
}

pub(crate) fn dns_label(text: &str) -> Vec<String> {
    let complaint = (!is_label(text)).then(|| {
        if text.split('.').all(is_label) {
            return "must not contain dots".to_owned();
        }
        let rule = "a lowercase RFC 1123 label must consist of lower case alphanumeric characters or '-', \
                    and must start and end with an alphanumeric character";
        mismatch(rule, LABEL, &["my-name", "123-abc"])
    });
    complaints(text, 63, complaint)
}

pub(crate) fn dns_subdomain(text: &str) -> Vec<String> {
    let rule = "a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or '.', \
                and must start and end with an alphanumeric character";
    complaints(
        text,
        253,
        (!text.split('.').all(is_label)).then(|| mismatch(rule, SUBDOMAIN, &["example.com"])),
    )
}

/// A domain in a resolver's search list, where labels may have underscores.
pub(crate) fn search_domain(text: &str) -> Vec<String> {
    let rule = "a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '_', '-' or '.', \
                and must start and end with an alphanumeric character";
    let is_valid = |label: &str| {
        is_word(
            label.strip_prefix('_').unwrap_or(label),
            is_lower_or_digit,
            b"-_",
        )
    };
    let label = "_?[a-z0-9]([-_a-z0-9]*[a-z0-9])?";
    let complaint = || mismatch(rule, &format!(r"{label}(\.{label})*"), &["example.com"]);
    complaints(text, 253, (!text.split('.').all(is_valid)).then(complaint))
}

/// A rule for the start of a name, to which more will be added. It may end with a dash.
pub(crate) fn prefix_of(rule: Rule) -> impl Fn(&str) -> Vec<String> {
    move |prefix| {
        rule(
            &prefix
                .strip_suffix('-')
                .map_or(prefix.into(), |stem| format!("{stem}a")),
        )
    }
}

pub(crate) fn wildcard_subdomain(text: &str) -> Vec<String> {
    let rule = "a wildcard DNS-1123 subdomain must start with '*.', followed by a valid DNS subdomain, which must \
                consist of lower case alphanumeric characters, '-' or '.' and end with an alphanumeric character";
    let valid = text
        .strip_prefix("*.")
        .is_some_and(|rest| rest.split('.').all(is_label));
    complaints(
        text,
        253,
        (!valid).then(|| mismatch(rule, &format!(r"\*\.{SUBDOMAIN}"), &["*.example.com"])),
    )
}

pub(crate) fn dns_1035_label(text: &str) -> Vec<String> {
    let rule = "a DNS-1035 label must consist of lower case alphanumeric characters or '-', \
                start with an alphabetic character, and end with an alphanumeric character";
    let valid = is_label(text) && text.starts_with(|c: char| c.is_ascii_lowercase());
    complaints(
        text,
        63,
        (!valid).then(|| mismatch(rule, "[a-z]([-a-z0-9]*[a-z0-9])?", &["my-name", "abc-123"])),
    )
}

/// A label key: a name with an optional `domain/` in front.
pub(crate) fn qualified_name(text: &str) -> Vec<String> {
    let format = || {
        let rule = "must consist of alphanumeric characters, '-', '_' or '.', \
                    and must start and end with an alphanumeric character";
        mismatch(rule, QUALIFIED, &["MyName", "my.name", "123-abc"])
    };
    let (mut problems, name) = match text.split_once('/') {
        None => (Vec::new(), text),
        Some((_, name)) if name.contains('/') => {
            let prefix =
                "with an optional DNS subdomain prefix and '/' (e.g. 'example.com/MyName')";
            return vec![format!("a qualified name {} {prefix}", format())];
        }
        Some(("", name)) => (vec!["prefix part must be non-empty".to_owned()], name),
        Some((prefix, name)) => (
            dns_subdomain(prefix)
                .iter()
                .map(|p| format!("prefix part {p}"))
                .collect(),
            name,
        ),
    };
    if name.is_empty() {
        problems.push("name part must be non-empty".to_owned());
    }
    let of_name = complaints(name, 63, (!is_qualified(name)).then(format));
    problems.extend(of_name.iter().map(|problem| format!("name part {problem}")));
    problems
}

pub(crate) fn label_value(text: &str) -> Vec<String> {
    let rule = "a valid label must be an empty string or consist of alphanumeric characters, '-', '_' or '.', \
                and must start and end with an alphanumeric character";
    let valid = text.is_empty() || is_qualified(text);
    complaints(
        text,
        63,
        (!valid).then(|| {
            mismatch(
                rule,
                &format!("({QUALIFIED})?"),
                &["MyValue", "my_value", "12345"],
            )
        }),
    )
}

pub(crate) fn path_segment(text: &str) -> Vec<String> {
    if text == "." || text == ".." {
        return vec![format!("may not be '{text}'")];
    }
    ['/', '%']
        .into_iter()
        .filter(|c| text.contains(*c))
        .map(|c| format!("may not contain '{c}'"))
        .collect()
}

pub(crate) fn config_key(text: &str) -> Vec<String> {
    let rule = "a valid config key must consist of alphanumeric characters, '-', '_' or '.'";
    let valid = is_word(
        text,
        |byte| byte.is_ascii_alphanumeric() || b"-_.".contains(byte),
        b"",
    );
    let complaint = (!valid).then(|| {
        mismatch(
            rule,
            "[-._a-zA-Z0-9]+",
            &["key.name", "KEY_NAME", "key-name"],
        )
    });
    let mut problems = complaints(text, 253, complaint);
    if text == "." || text == ".." {
        problems.push(format!("must not be '{text}'"));
    } else if text.starts_with("..") {
        problems.push("must not start with '..'".to_owned());
    }
    problems
}

pub(crate) fn port_name(text: &str) -> Vec<String> {
    let allowed = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    let checks = [
        (
            text.is_empty() || !text.bytes().all(allowed),
            "must contain only alpha-numeric characters (a-z, 0-9), and hyphens (-)",
        ),
        (
            !text.bytes().any(|byte| byte.is_ascii_lowercase()),
            "must contain at least one letter (a-z)",
        ),
        (text.contains("--"), "must not contain consecutive hyphens"),
        (
            text.starts_with('-') || text.ends_with('-'),
            "must not begin or end with a hyphen",
        ),
    ];
    let mut problems = complaints(text, 15, None);
    problems.extend(
        checks
            .iter()
            .filter(|(failed, _)| *failed)
            .map(|(_, problem)| (*problem).to_owned()),
    );
    problems
}

fn unless(valid: bool, complaint: impl FnOnce() -> String) -> Vec<String> {
    if valid { Vec::new() } else { vec![complaint()] }
}

pub(crate) fn env_name(text: &str) -> Vec<String> {
    unless(
        text.bytes()
            .all(|byte| (b' '..=b'~').contains(&byte) && byte != b'='),
        || {
            "a valid environment variable name must consist only of printable ASCII characters other than '='".to_owned()
        },
    )
}

pub(crate) fn header_name(text: &str) -> Vec<String> {
    unless(
        is_word(
            text,
            |byte| byte.is_ascii_alphanumeric() || *byte == b'-',
            b"",
        ),
        || {
            mismatch(
                "a valid HTTP header must consist of alphanumeric characters or '-'",
                "[-A-Za-z0-9]+",
                &["X-Header-Name"],
            )
        },
    )
}

pub(crate) fn percent(text: &str) -> Vec<String> {
    unless(
        text.strip_suffix('%')
            .is_some_and(|digits| is_word(digits, u8::is_ascii_digit, b"")),
        || {
            mismatch(
                "a valid percent string must be a numeric string followed by an ending '%'",
                "[0-9]+%",
                &["1%", "93%"],
            )
        },
    )
}

pub(crate) fn sysctl(text: &str) -> Vec<String> {
    let is_valid = text.len() <= 253
        && text
            .split(['.', '/'])
            .all(|part| is_word(part, is_lower_or_digit, b"-_"));
    let part = "[a-z0-9]([-_a-z0-9]*[a-z0-9])?";
    unless(is_valid, || {
        format!(r"must have at most 253 characters and match regex ^({part}[\./])*{part}$")
    })
}

pub(crate) fn c_identifier(text: &str) -> Vec<String> {
    let rule = "a valid C identifier must start with alphabetic character or '_', \
                followed by a string of alphanumeric characters or '_'";
    let is_valid = is_word(
        text,
        |byte| byte.is_ascii_alphanumeric() || *byte == b'_',
        b"",
    ) && !text.starts_with(|c: char| c.is_ascii_digit());
    unless(is_valid, || {
        mismatch(
            rule,
            "[A-Za-z_][A-Za-z0-9_]*",
            &["my_name", "MY_NAME", "MyName"],
        )
    })
}

pub(crate) fn condition_reason(text: &str) -> Vec<String> {
    let rule = "a condition reason must start with alphabetic character, optionally followed by a string of \
                alphanumeric characters or '_,:', and must end with an alphanumeric character or '_'";
    let is_valid = is_word(
        text,
        |byte| byte.is_ascii_alphanumeric() || *byte == b'_',
        b",:",
    ) && text.starts_with(|c: char| c.is_ascii_alphabetic());
    let examples = [
        "my_name",
        "MY_NAME",
        "MyName",
        "ReasonA,ReasonB",
        "ReasonA:ReasonB",
    ];
    unless(is_valid, || {
        mismatch(rule, "[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?", &examples)
    })
}

/// What follows the domain in a name such as `example.com/controller`.
pub(crate) fn url_path(text: &str) -> Vec<String> {
    let is_valid = is_word(
        text,
        |byte| byte.is_ascii_alphanumeric() || b"/-._~%!$&'()*+,;=:".contains(byte),
        b"",
    );
    unless(is_valid, || {
        r"Invalid path (regex used for validation is '[A-Za-z0-9/\-._~%!$&'()*+,;=:]+')".to_owned()
    })
}

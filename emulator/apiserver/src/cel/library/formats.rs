//! The named formats, such as `format.dns1123Label()`.
//!
//! `validate` gives the list of what is wrong with a string, or an empty optional if nothing is.
//! The checks are those that the server uses for names and for the formats of schemas.
//!
//! Upstream: `k8s.io/apiserver/pkg/cel/library/format.go`.

use crate::cel::Val;
use crate::cel::eval::Outcome;
use crate::golang::url::Url;
use crate::names;
use crate::schema::formats::accepts;

pub(in crate::cel) const FORMAT: &str = "kubernetes.NamedFormat";

pub(crate) struct Format {
    pub(in crate::cel) name: &'static str,
    /// Validating costs as much as matching a regular expression of this length.
    pub(in crate::cel) pattern_size: u64,
    complaints: fn(&str) -> Vec<String>,
}

const fn format(
    name: &'static str,
    pattern_size: u64,
    complaints: fn(&str) -> Vec<String>,
) -> Format {
    Format {
        name,
        pattern_size,
        complaints,
    }
}

static FORMATS: [Format; 13] = [
    format("dns1123Label", 30, names::dns_label),
    format("dns1123Subdomain", 60, names::dns_subdomain),
    format("dns1035Label", 30, names::dns_1035_label),
    format("dns1123LabelPrefix", 30, |text| {
        names::dns_label(&completed(text))
    }),
    format("dns1123SubdomainPrefix", 60, |text| {
        names::dns_subdomain(&completed(text))
    }),
    format("dns1035LabelPrefix", 30, |text| {
        names::dns_1035_label(&completed(text))
    }),
    format("qualifiedName", 60, names::qualified_name),
    format("labelValue", 40, names::label_value),
    format("uri", 1103, |text| {
        Url::parse_request(text)
            .err()
            .iter()
            .map(ToString::to_string)
            .collect()
    }),
    format("uuid", 70, |text| {
        unless(accepts("uuid", text), "does not match the UUID format")
    }),
    format("byte", 84, |text| {
        unless(accepts("byte", text), "invalid base64")
    }),
    format("date", 71, |text| {
        unless(accepts("date", text), "invalid date")
    }),
    format("datetime", 71, |text| {
        unless(accepts("datetime", text), "invalid datetime")
    }),
];

/// Makes a whole name of a prefix, which may end with a hyphen. Kubernetes replaces that hyphen and
/// the character before it with one letter.
fn completed(prefix: &str) -> String {
    match prefix.strip_suffix('-').filter(|stem| !stem.is_empty()) {
        Some(stem) => format!("{}a", &stem[..stem.floor_char_boundary(stem.len() - 1)]),
        None => prefix.to_owned(),
    }
}

fn unless(is_valid: bool, complaint: &str) -> Vec<String> {
    if is_valid {
        Vec::new()
    } else {
        vec![complaint.to_owned()]
    }
}

pub(super) fn call<'a>(name: &str, arguments: &[Val<'a>]) -> Option<Outcome<'a>> {
    let named = |name: &str| {
        FORMATS
            .iter()
            .find(|format| format.name == name)
            .map(Val::Format)
    };
    Some(Ok(match (name, arguments) {
        ("format.named", [Val::String(name)]) => Val::optional(named(name)),
        ("validate", [Val::Format(format), Val::String(text)]) => {
            let complaints =
                Some((format.complaints)(text)).filter(|complaints| !complaints.is_empty());
            Val::optional(
                complaints.map(|complaints| Val::list(complaints.into_iter().map(Val::string))),
            )
        }
        (_, []) => named(name.strip_prefix("format.")?)?,
        _ => return None,
    }))
}

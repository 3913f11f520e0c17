//! Parses URLs as Go's `net/url` does, with its error messages.
//!
//! Unlike a browser's parser, this repairs nothing, and it is strict only about hosts and escapes.
//!
//! Upstream: `net/url/url.go`.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

/// What Go escapes when it writes a path.
const ESCAPED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~')
    .remove(b'$')
    .remove(b'&')
    .remove(b'+')
    .remove(b',')
    .remove(b'/')
    .remove(b':')
    .remove(b';')
    .remove(b'=')
    .remove(b'@');

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Url {
    /// In lower case.
    pub(crate) scheme: String,
    pub(crate) user: Option<String>,
    /// With the port.
    pub(crate) host: String,
    /// As it was written.
    path: String,
    pub(crate) query: String,
    pub(crate) fragment: String,
}

#[derive(Debug, thiserror::Error)]
#[error("parse {text:?}: {problem}")]
pub(crate) struct Error {
    text: String,
    problem: Problem,
}

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("net/url: invalid control character in URL")]
    ControlCharacter,
    #[error("empty url")]
    Empty,
    #[error("missing protocol scheme")]
    NoScheme,
    #[error("invalid URI for request")]
    Relative,
    #[error("first path segment in URL cannot contain colon")]
    ColonInPath,
    #[error("net/url: invalid userinfo")]
    User,
    #[error("missing ']' in host")]
    OpenBracket,
    #[error("invalid IP-literal")]
    Brackets,
    #[error("invalid host: {0}")]
    Address(super::net::AddressError),
    #[error("invalid port {0:?} after host")]
    Port(String),
    #[error("invalid character {:?} in host name", .0.to_string())]
    HostCharacter(char),
    #[error("invalid URL escape {0:?}")]
    Escape(String),
}

impl Url {
    /// Any URL, even a relative one.
    pub(crate) fn parse(text: &str) -> Result<Self, Error> {
        let (rest, fragment) = text.split_once('#').unwrap_or((text, ""));
        let url = read(rest, false).map_err(|problem| Error {
            text: rest.to_owned(),
            problem,
        })?;
        let fragment = decode(fragment).map_err(|problem| Error {
            text: text.to_owned(),
            problem,
        })?;
        Ok(Self { fragment, ..url })
    }

    /// What a request may ask for: an absolute URL, or an absolute path.
    pub(crate) fn parse_request(text: &str) -> Result<Self, Error> {
        read(text, true).map_err(|problem| Error {
            text: text.to_owned(),
            problem,
        })
    }

    /// The host's name or address, and its port.
    pub(crate) fn split_host(&self) -> (&str, &str) {
        let with_port = self
            .host
            .rsplit_once(':')
            .filter(|(_, port)| is_digits(port));
        let (name, port) = with_port.unwrap_or((&self.host, ""));
        (
            name.strip_prefix('[')
                .and_then(|name| name.strip_suffix(']'))
                .unwrap_or(name),
            port,
        )
    }

    /// The path as it was written if that needs no more escapes, and otherwise escaped anew.
    pub(crate) fn escaped_path(&self) -> String {
        let may_stay =
            |byte: u8| byte.is_ascii_alphanumeric() || b"-_.~$&+,/:;=@!'()*[]%".contains(&byte);
        if self.path.bytes().all(may_stay) {
            return self.path.clone();
        }
        let decoded: Vec<u8> = percent_decode_str(&self.path).collect();
        percent_encode(&decoded, ESCAPED_IN_PATH).to_string()
    }

    /// The names and values in the query. Those that are not well formed are left out.
    pub(crate) fn parameters(&self) -> impl Iterator<Item = (String, String)> {
        self.query
            .split('&')
            .filter(|pair| !pair.is_empty() && !pair.contains(';'))
            .filter_map(|pair| {
                let pair = pair.replace('+', " ");
                let (name, value) = pair.split_once('=').unwrap_or((&pair, ""));
                decode(name).ok().zip(decode(value).ok())
            })
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn read(text: &str, is_request: bool) -> Result<Url, Problem> {
    if text.bytes().any(|byte| byte.is_ascii_control()) {
        return Err(Problem::ControlCharacter);
    } else if text.is_empty() && is_request {
        return Err(Problem::Empty);
    } else if text.starts_with(':') {
        return Err(Problem::NoScheme);
    }
    let is_scheme = |scheme: &str| {
        scheme.starts_with(|first: char| first.is_ascii_alphabetic())
            && scheme
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))
    };
    let (scheme, rest) = text
        .split_once(':')
        .filter(|(scheme, _)| is_scheme(scheme))
        .unwrap_or(("", text));
    let (mut path, query) = rest.split_once('?').unwrap_or((rest, ""));
    let mut url = Url {
        scheme: scheme.to_ascii_lowercase(),
        query: query.to_owned(),
        ..Url::default()
    };
    if !path.starts_with('/') && text != "*" {
        if !scheme.is_empty() {
            // This is an opaque URL such as `mailto:someone`, of which Go checks nothing more.
            return Ok(url);
        } else if is_request {
            return Err(Problem::Relative);
        } else if path
            .split('/')
            .next()
            .is_some_and(|segment| segment.contains(':'))
        {
            return Err(Problem::ColonInPath);
        }
    }
    let may_have_host = !scheme.is_empty() || (!is_request && !path.starts_with("///"));
    if let Some(rest) = path.strip_prefix("//").filter(|_| may_have_host) {
        let (authority, rest) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let with_user = authority.rsplit_once('@');
        url.host = host(with_user.map_or(authority, |(_, host)| host))?;
        url.user = with_user.map(|(name, _)| user(name)).transpose()?;
        path = rest;
    }
    decode(path)?;
    Ok(Url {
        path: path.to_owned(),
        ..url
    })
}

fn user(text: &str) -> Result<String, Problem> {
    if !text
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"-._:~!$&'()*+,;=%@".contains(&byte))
    {
        return Err(Problem::User);
    }
    decode(text)?;
    Ok(text.to_owned())
}

fn host(text: &str) -> Result<String, Problem> {
    let bracket = text.rfind('[');
    let port = match bracket {
        Some(_) => text.rsplit_once(']').ok_or(Problem::OpenBracket)?.1,
        None => text.rfind(':').map_or("", |colon| &text[colon..]),
    };
    if !port.is_empty() && !port.strip_prefix(':').is_some_and(is_digits) {
        return Err(Problem::Port(port.to_owned()));
    }
    for (at, character) in text.char_indices() {
        let is_allowed =
            character.is_ascii_alphanumeric() || "-_.~!$&'()*+,;=:[]<>\"".contains(character);
        if character == '%' {
            // Only what is not ASCII may be escaped, and the percent sign of a zone.
            let byte = escaped_byte(&text[at..])?;
            if byte.is_ascii() && byte != b'%' {
                return Err(Problem::Escape(text[at..at + 3].to_owned()));
            }
        } else if character.is_ascii() && !is_allowed {
            return Err(Problem::HostCharacter(character));
        }
    }
    if let Some(inside) =
        bracket.and_then(|bracket| text.get(bracket + 1..text.len() - port.len() - 1))
    {
        let address = super::net::parse_address(&decode(inside)?).map_err(Problem::Address)?;
        if address.ip.is_ipv4() {
            return Err(Problem::Brackets);
        }
    }
    decode(text)
}

/// The byte that the escape at the start of `text` stands for.
fn escaped_byte(text: &str) -> Result<u8, Problem> {
    let digits = text
        .get(1..3)
        .filter(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit()));
    let byte = digits.and_then(|digits| u8::from_str_radix(digits, 16).ok());
    byte.ok_or_else(|| Problem::Escape(text.chars().take(3).collect()))
}

/// Decodes percent escapes. Unlike the crate that does the work, Go refuses a malformed one.
fn decode(text: &str) -> Result<String, Problem> {
    text.match_indices('%')
        .try_for_each(|(at, _)| escaped_byte(&text[at..]).map(drop))?;
    Ok(percent_decode_str(text).decode_utf8_lossy().into_owned())
}

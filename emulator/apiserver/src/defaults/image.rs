//! Reads the name of an image, to choose a default for `imagePullPolicy`.
//!
//! A name that is not valid is no error here. It only does not count as `latest`.
//!
//! Upstream: `k8s.io/kubernetes/pkg/util/parsers/parsers.go`, `distribution/reference/regexp.go`.

/// Whether the name is valid, and has the tag `latest` or neither a tag nor a digest.
pub(super) fn is_latest(image: &str) -> bool {
    let (name, digest) = image
        .split_once('@')
        .map_or((image, None), |(name, digest)| (name, Some(digest)));
    let repository = match name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')) {
        Some((repository, "latest")) if digest.is_none_or(is_digest) => repository,
        None if digest.is_none() => name,
        _ => return false,
    };
    let path = match repository.split_once('/') {
        Some((host, path)) if is_host(host) => path,
        _ => repository,
    };
    // A bare run of 64 hexadecimal digits would be taken for an image's ID.
    let is_id = image.len() == 64 && image.bytes().all(|byte| byte.is_ascii_hexdigit());
    // A name of one part gets `library/` in front.
    let longest = if repository.contains('/') { 255 } else { 247 };
    !is_id && path.len() <= longest && path.split('/').all(is_path_part)
}

fn is_digest(digest: &str) -> bool {
    let Some((algorithm, hex)) = digest.split_once(':') else {
        return false;
    };
    let has_its_length = matches!(
        (algorithm, hex.len()),
        ("sha256", 64) | ("sha384", 96) | ("sha512", 128)
    );
    has_its_length
        && hex
            .bytes()
            .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

fn is_host(host: &str) -> bool {
    let name = match host.rsplit_once(':') {
        Some((name, port))
            if !port.is_empty() && port.bytes().all(|byte| byte.is_ascii_digit()) =>
        {
            name
        }
        _ => host,
    };
    let is_label = |label: &str| {
        label.trim_matches('-') == label
            && is_made_of(label, |c| c.is_ascii_alphanumeric() || c == '-')
    };
    name.split('.').all(is_label) || (name.starts_with('[') && name.ends_with(']'))
}

/// Words of lower-case letters and digits, joined by a dot, one or two underscores, or dashes.
fn is_path_part(part: &str) -> bool {
    let is_in_word = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_joint =
        |text: &str| matches!(text, "" | "." | "_" | "__") || is_made_of(text, |c| c == '-');
    part.starts_with(is_in_word)
        && part.ends_with(is_in_word)
        && part.split(is_in_word).all(is_joint)
}

fn is_made_of(text: &str, allowed: impl Fn(char) -> bool) -> bool {
    !text.is_empty() && text.chars().all(allowed)
}

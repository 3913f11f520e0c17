//! What Go's standard library accepts, and how it words a refusal.
//!
//! Kubernetes hands patterns, URLs, addresses and durations straight to Go, and passes Go's errors on to the client. Rust's
//! own parsers draw the lines a little differently, so these modules draw them where Go does.

pub(crate) mod net;
pub(crate) mod regexp;
pub(crate) mod time;
pub(crate) mod url;

/// A float as Go's `%v` prints it: the shortest digits, with an exponent from a million on.
pub(crate) fn float_text(number: f64) -> String {
    if number.is_infinite() {
        return if number > 0.0 { "+Inf" } else { "-Inf" }.to_owned();
    }
    let scientific = format!("{number:e}");
    let parts = scientific.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?)));
    match parts {
        Some((digits, exponent)) if !(-4..6).contains(&exponent) => format!("{digits}e{exponent:+03}"),
        _ => number.to_string(),
    }
}

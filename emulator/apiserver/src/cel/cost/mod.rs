//! What an expression costs, in Kubernetes' units of about one step each.
//!
//! A rule is refused if the most that it could cost is too much. `estimate` works that out, with
//! the prices in `calls` and the schema's bounds that `path` finds. A run is stopped when it has
//! cost too much, for which `actual` prices each call. Published CRDs are often tuned to just fit,
//! so both follow upstream to the unit.
//!
//! Upstream: `google/cel-go/checker/cost.go`, `google/cel-go/interpreter/runtimecost.go`,
//! `k8s.io/apiserver/pkg/cel/library/cost.go`.

pub(super) mod actual;
mod calls;
pub(super) mod estimate;
mod path;

/// The most that one run of one expression may cost.
pub(crate) const CALL_LIMIT: u64 = 1_000_000;
/// The most that all the rules for one object, or all the expressions of one policy, may cost.
pub(crate) const REQUEST_LIMIT: u64 = 10_000_000;

/// The costs of building a list and a map, apart from their elements.
pub(super) const NEW_LIST: u64 = 10;
pub(super) const NEW_MAP: u64 = 30;
/// The cost of one `check`, which is set so that an expression can ask the authorizer only twice.
const AUTHORIZATION: u64 = 350_000;

fn scale(size: u64, factor: f64) -> u64 {
    (size as f64 * factor).ceil() as u64
}

/// The cost of reading a string once.
fn scan(size: u64) -> u64 {
    scale(size, 0.1)
}

fn scan_twice(size: u64) -> u64 {
    scale(size, 0.2)
}

/// The cost of a regular expression, which is taken to have a state for every four characters.
fn search(text: u64, pattern: u64) -> u64 {
    scan(text.saturating_add(1)).saturating_mul(scale(pattern, 0.25))
}

fn total<const N: usize>(costs: [u64; N]) -> u64 {
    costs.into_iter().fold(0, u64::saturating_add)
}

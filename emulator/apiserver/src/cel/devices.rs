//! Checks the expressions that select devices in resource claims and device classes.
//!
//! A selector reads one variable, `device`. It must compile, give a `bool`, and have an estimated
//! cost within the limit for the largest device that the API allows. Nothing here runs a selector.
//!
//! Upstream: `k8s.io/dynamic-resource-allocation/cel/compile.go`.

use super::cost::CALL_LIMIT;
use super::cost::estimate::Root;
use super::library::quantities::QUANTITY;
use super::{Compiled, Declared, Dialect, Error, Type};

/// The limits of the API on a device.
const MAX_DOMAIN: u64 = 63;
const MAX_NAME: u64 = 32;
const MAX_ENTRIES: u64 = 32;
const MAX_ATTRIBUTE: u64 = 64;

/// Why a selector is refused. Each prints as the detail of Kubernetes' error for the field.
#[derive(Debug, thiserror::Error)]
pub(crate) enum DeviceSelectorError {
    /// Reported as an invalid value.
    #[error("compilation failed: {0}")]
    Compilation(Error),
    /// Reported as an invalid value.
    #[error("must evaluate to bool or the unknown type, not {0}")]
    NotACondition(String),
    /// Reported as an internal error.
    #[error("program instantiation failed: {0}")]
    Instantiation(Error),
    /// Reported as forbidden.
    #[error("too complex, exceeds cost limit")]
    TooExpensive,
}

pub(crate) fn check_device_selector(expression: &str) -> Result<(), DeviceSelectorError> {
    let by_domain_and_name = |values| {
        Declared::map(
            MAX_DOMAIN,
            Declared::map(MAX_NAME, values, MAX_ENTRIES),
            MAX_ENTRIES,
        )
    };
    let fields = [
        ("driver", Declared::scalar(Type::String, MAX_DOMAIN, 2)),
        (
            "attributes",
            by_domain_and_name(Declared::scalar(Type::Any, MAX_ATTRIBUTE, 1)),
        ),
        (
            "capacity",
            by_domain_and_name(Declared::scalar(Type::Opaque(QUANTITY), 0, 8)),
        ),
    ];
    let device = Declared::object("kubernetes.DRADevice", fields);
    let compiled = Compiled::with_dialect(
        expression,
        Dialect::Devices,
        &[("device", device.of_type.clone())],
    );
    let compiled = compiled.map_err(DeviceSelectorError::Compilation)?;
    if !matches!(compiled.result(), Type::Bool | Type::Any) {
        return Err(DeviceSelectorError::NotACondition(
            compiled.result().full_name(),
        ));
    }
    compiled
        .instantiate()
        .map_err(DeviceSelectorError::Instantiation)?;
    let cost = compiled.estimate(Root {
        variable: Some("device"),
        declared: &device,
    });
    if cost > CALL_LIMIT {
        Err(DeviceSelectorError::TooExpensive)
    } else {
        Ok(())
    }
}

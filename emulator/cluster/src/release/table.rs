//! The release table: each OpenShift release with its Kubernetes version and its quirks.
//!
//! Every minor has a row for its first release. A further row exists only where a patch release or
//! a nightly matters to a reproduced bug.

use super::Fact;
use super::Quirk::{self, *};

pub(super) struct Row {
    pub(super) version: &'static str,
    /// The minor and patch of Kubernetes 1.
    pub(super) kubernetes: (u32, u32),
    pub(super) quirks: &'static [Quirk],
}

const fn row(version: &'static str, kubernetes: (u32, u32), quirks: &'static [Quirk]) -> Row {
    Row {
        version,
        kubernetes,
        quirks,
    }
}

/// The newest release whose Kubernetes is the one that the API server speaks.
pub(super) const DEFAULT_VERSION: &str = "4.21";

/// The bugs of installing with a performance profile, which several releases share.
const DAY0: &[Quirk] = &[
    RealtimeSysctls,
    WebhookFailsClosed,
    InventedOwnerUid,
    DuplicatePoolRender,
    NoBootcmdRender,
];

/// Quirks that every release has until a fact is true of it. Their fixes came in z-streams that
/// have no row.
pub(super) const FIXED_BY: &[(Quirk, Fact)] = &[
    (RenderDoesNotWait, Fact::RENDER_WAITS_FOR_GENERATORS),
    (UpdatesCordonedNodes, Fact::SPARES_CORDONED_NODES),
    (NoControlPlaneLabel, Fact::ADDS_CONTROL_PLANE_LABEL),
];

/// Within a minor, the last row that is not a nightly is the newest.
pub(super) const ROWS: &[Row] = &[
    row("4.4.0", (17, 1), &[LateCpuAllocation]),
    row("4.5.0", (18, 3), &[]),
    row("4.6.0", (19, 0), &[]),
    row("4.7.0", (20, 0), &[]),
    row("4.8.0", (21, 1), &[]),
    row("4.9.0", (22, 0), &[NoPolicyGate]),
    row(
        "4.9.0-0.nightly-2022-01-21-203405",
        (22, 3),
        &[PolicyGateSticks],
    ),
    row(
        "4.9.0-0.nightly-2022-01-24-212243",
        (22, 3),
        &[PolicyGateFlickers],
    ),
    row("4.9.0-0.nightly-2022-01-27-035211", (22, 3), &[]),
    row("4.9.19", (22, 3), &[]),
    row("4.10.0-0.nightly-2022-01-05-181126", (23, 0), &[]),
    row("4.10.0-0.nightly-2022-01-25-023600", (23, 0), &[]),
    row("4.10.0", (23, 3), &[]),
    row("4.11.0", (24, 0), &[]),
    row("4.12.0", (25, 4), &[WebhookFailsClosed]),
    row("4.13.0", (26, 3), &[WebhookFailsClosed]),
    row("4.14.0", (27, 6), DAY0),
    row(
        "4.15.0-0.nightly-2023-10-27-135451",
        (28, 3),
        &[
            RuntimeNestsCgroups,
            RealtimeSysctls,
            WebhookFailsClosed,
            InventedOwnerUid,
            DuplicatePoolRender,
            NoBootcmdRender,
        ],
    ),
    row("4.15.0-rc.0", (28, 4), DAY0),
    row("4.15.0", (28, 6), DAY0),
    row(
        "4.15.2",
        (28, 7),
        &[WebhookFailsClosed, DuplicatePoolRender, NoBootcmdRender],
    ),
    row("4.16.0", (29, 5), &[DuplicatePoolRender]),
    row("4.17.0", (30, 4), &[DuplicatePoolRender]),
    row("4.18.0", (31, 5), &[DuplicatePoolRender]),
    row("4.19.0", (32, 5), &[DuplicatePoolRender]),
    row("4.20.0", (33, 5), &[DuplicatePoolRender]),
    row("4.21.0", (34, 3), &[DuplicatePoolRender]),
    row("4.22.0", (35, 3), &[DuplicatePoolRender]),
];

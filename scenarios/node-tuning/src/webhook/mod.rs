//! The validating webhook for PerformanceProfiles.
//!
//! It gathers all of a profile's faults into one answer, in the same order and under the same
//! fields as OpenShift's webhook. The rules that depend on the nodes' hardware are in `hardware`.
//!
//! Upstream:
//! `openshift/cluster-node-tuning-operator/pkg/apis/performanceprofile/v2/performanceprofile_validation.go`.
//!
//! Differences: most messages have their own wording. A cpuset that does not parse is denied, where
//! OpenShift's webhook panics up to 4.15. An update that leaves the spec unchanged is always
//! allowed.

mod hardware;

use std::fmt::Debug;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use k8s_openapi::api::core::v1::Node;
use kube::api::{DynamicObject, ListParams};
use kube::core::Status;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview};
use kube::core::response::{StatusCause, StatusDetails};
use kube::{Api, Client, ResourceExt};
use kubestage_openshift::performance::latest::PerformanceProfile;
use kubestage_openshift::performance::{self, Cpu, HugePages, Net, PerformanceProfileSpec};
use kubestage_openshift::{CpuSet, from_manifest};

use crate::generate;
use crate::release::{Fact, Release};
use hardware::PageSizes;

/// The path that the webhook answers on.
pub const PATH: &str = "/validate-performance-openshift-io-v2-performanceprofile";
/// The port that the Service sends calls to.
pub const PORT: u16 = 4343;

const TOPOLOGY_POLICIES: [&str; 4] = ["none", "best-effort", "restricted", "single-numa-node"];

/// The webhook as a plain HTTP service, with the rules of 4.15. It lists the other profiles through
/// `client`.
pub fn router(client: Client) -> Router {
    router_as(Release::default(), client)
}

/// As [`router`], with the rules of a release such as `4.20.0`. From 4.18 it also lists the nodes.
pub fn router_for(release_version: &str, client: Client) -> Router {
    router_as(Release::of(release_version), client)
}

fn router_as(release: Release, client: Client) -> Router {
    // A review holds the old object and the new one, each of up to 3 MiB.
    Router::new()
        .route(PATH, post(review))
        .layer(DefaultBodyLimit::max(8 << 20))
        .with_state((release, client))
}

async fn review(
    State((release, client)): State<(Release, Client)>,
    Json(review): Json<AdmissionReview<DynamicObject>>,
) -> Result<Json<AdmissionReview<DynamicObject>>, (StatusCode, &'static str)> {
    let request = review.request.ok_or((
        StatusCode::BAD_REQUEST,
        "the AdmissionReview has no request",
    ))?;
    let request = AdmissionRequest {
        types: review.types,
        ..request
    };
    let mut response = AdmissionResponse::from(&request);
    if let Err(status) = judge(release, client, &request).await {
        tracing::info!("denied: {}", status.message);
        response.allowed = false;
        response.result = *status;
    }
    Ok(Json(response.into_review()))
}

async fn judge(
    release: Release,
    client: Client,
    request: &AdmissionRequest<DynamicObject>,
) -> Result<(), Box<Status>> {
    let Some(object) = &request.object else {
        return Ok(());
    };
    // An invalid profile can get in while the webhook is down. Allow changes to its metadata, so
    // that it can lose its finalizer.
    if request
        .old_object
        .as_ref()
        .is_some_and(|old| old.data["spec"] == object.data["spec"])
    {
        return Ok(());
    }
    let profile: PerformanceProfile = from_manifest(&serde_json::json!(object))
        .map_err(|error| Status::failure(&error.to_string(), "BadRequest").with_code(400))?;
    let unreadable = |what: &str, error: kube::Error| {
        Status::failure(&format!("listing {what}: {error}"), "InternalError").with_code(500)
    };
    let others = Api::<PerformanceProfile>::all(client.clone())
        .list(&ListParams::default())
        .await;
    let others = others.map_err(|error| unreadable("the other profiles", error))?;
    let mut nodes = Vec::new();
    if release.is(Fact::WEBHOOK_READS_NODES) {
        let all = Api::<Node>::all(client).list(&ListParams::default()).await;
        nodes = all.map_err(|error| unreadable("the nodes", error))?.items;
        nodes.retain(|node| generate::selects_node(&profile, node));
    }

    let causes = faults(release, &profile, &others.items, &nodes);
    let lines: Vec<_> = causes
        .iter()
        .map(|cause| format!("{}: {}", cause.field, cause.message))
        .collect();
    let problems = match lines.as_slice() {
        [] => return Ok(()),
        [one] => one.clone(),
        several => format!("[{}]", several.join(", ")),
    };
    let name = profile.name_any();
    let group = "performance.openshift.io";
    let kind = "PerformanceProfile";
    let message = format!("{kind}.{group} {name:?} is invalid: {problems}");
    let details = StatusDetails {
        name,
        group: group.into(),
        kind: kind.into(),
        uid: String::new(),
        causes,
        retry_after_seconds: 0,
    };
    Err(Status::failure(&message, "Invalid")
        .with_code(422)
        .with_details(details)
        .boxed())
}

/// Everything that is wrong with a profile, given the profiles that exist, by the rules of 4.15.
pub fn validate(
    profile: &performance::PerformanceProfile,
    existing: &[performance::PerformanceProfile],
) -> Vec<StatusCause> {
    let existing: Vec<_> = existing
        .iter()
        .cloned()
        .map(PerformanceProfile::from)
        .collect();
    faults(Release::default(), &profile.clone().into(), &existing, &[])
}

/// Everything that is wrong with `profile`. `nodes` are those that it selects.
fn faults(
    release: Release,
    profile: &PerformanceProfile,
    existing: &[PerformanceProfile],
    nodes: &[Node],
) -> Vec<StatusCause> {
    let spec = &profile.spec;
    let mut causes = Causes::default();
    for other in existing
        .iter()
        .filter(|other| other.metadata.name != profile.metadata.name)
    {
        if other.spec.node_selector == spec.node_selector {
            let why = format!(
                "the profile {:?} already selects these nodes",
                other.name_any()
            );
            causes.invalid("nodeSelector", &spec.node_selector, &why);
        }
    }
    causes.cpus(&spec.cpu);
    causes.selectors(spec);
    let sizes = if release.is(Fact::WEBHOOK_READS_NODES) {
        causes.nodes_alike(profile, nodes);
        causes.kernel_page_size(profile, nodes.first());
        PageSizes::of(profile, nodes.first())
    } else {
        PageSizes::of_x86_only()
    };
    if release.is(Fact::NEEDS_DEFAULT_PAGE_SIZE) && generate::lacks_default_page_size(profile) {
        let message =
            "Required value: defaultHugepagesSize must be specified when hugepages are configured";
        causes.push(
            "hugepages.defaultHugepagesSize",
            "FieldValueRequired",
            message.into(),
        );
    }
    if let Some(hugepages) = &spec.hugepages {
        causes.hugepages(hugepages, &sizes);
    }
    if let Some(policy) = spec
        .numa
        .as_ref()
        .and_then(|numa| numa.topology_policy.as_deref())
        && !TOPOLOGY_POLICIES.contains(&policy)
    {
        causes.invalid(
            "numa.topologyPolicy",
            &policy,
            &format!("must be one of {}", TOPOLOGY_POLICIES.join(", ")),
        );
    }
    if let Some(net) = &spec.net {
        causes.devices(net);
    }
    causes.hints(profile);
    if let Some(limits) = &spec.hardware_tuning
        && release.is(Fact::HAS_HARDWARE_TUNING)
    {
        causes.frequencies(limits);
    }
    causes.0
}

/// The faults found so far. Each method checks one part of the spec.
#[derive(Default)]
struct Causes(Vec<StatusCause>);

impl Causes {
    fn push(&mut self, field: &str, reason: &str, message: String) {
        self.0.push(StatusCause {
            reason: reason.into(),
            message,
            field: format!("spec.{field}"),
        });
    }

    fn invalid(&mut self, field: &str, value: &dyn Debug, why: &str) {
        self.push(
            field,
            "FieldValueInvalid",
            format!("Invalid value: {value:?}: {why}"),
        );
    }

    fn cpus(&mut self, cpu: &Cpu) {
        let given = [
            ("reserved", Some(&cpu.reserved)),
            ("isolated", Some(&cpu.isolated)),
            ("offlined", cpu.offlined.as_ref()),
            ("shared", cpu.shared.as_ref()),
        ];
        let mut sets = Vec::new();
        for (name, text) in given
            .into_iter()
            .filter_map(|(name, text)| Some((name, text?)))
        {
            match text.parse::<CpuSet>() {
                Err(error) => self.invalid(
                    "cpu",
                    text,
                    &format!("spec.cpu.{name} is not a cpuset: {error}"),
                ),
                Ok(set) if set.is_empty() && matches!(name, "reserved" | "isolated") => {
                    self.invalid(
                        &format!("cpu.{name}"),
                        text,
                        &format!("at least one CPU must be {name}"),
                    );
                }
                Ok(set) => sets.push((name, set)),
            }
        }
        for (name, set) in &sets {
            for (other_name, other) in sets.iter().filter(|(other_name, _)| other_name != name) {
                let both = set.intersection(other);
                if !both.is_empty() {
                    let message =
                        format!("Forbidden: {name} CPUs must not also be {other_name}: {both}");
                    self.push("cpu", "FieldValueForbidden", message);
                }
            }
        }
    }

    fn selectors(&mut self, spec: &PerformanceProfileSpec) {
        let maps = [
            ("machineConfigLabel", spec.machine_config_label.as_ref()),
            (
                "machineConfigPoolSelector",
                spec.machine_config_pool_selector.as_ref(),
            ),
            ("nodeSelector", Some(&spec.node_selector)),
        ];
        for (field, labels) in maps {
            if let Some(labels) = labels.filter(|labels| labels.len() > 1) {
                self.invalid(field, labels, "must have one label at most");
            }
        }
        if maps.iter().any(|(_, labels)| labels.is_none())
            && generate::role(&spec.node_selector).is_none()
        {
            let why = "the key must be domain/role, unless machineConfigLabel and machineConfigPoolSelector are both set";
            self.invalid("nodeSelector", &spec.node_selector, why);
        }
    }

    fn hugepages(&mut self, hugepages: &HugePages, sizes: &PageSizes) {
        if let Some(size) = hugepages
            .default_hugepages_size
            .as_deref()
            .filter(|size| !sizes.allowed.contains(size))
        {
            self.invalid(
                "hugepages.defaultHugepagesSize",
                &size,
                &sizes.why_not_default,
            );
        }
        for (index, page) in hugepages.pages.iter().enumerate() {
            if !sizes.allowed.contains(&page.size.as_str()) {
                self.invalid("hugepages.pages", &page.size, &sizes.why_not);
            }
            if hugepages.pages[index + 1..]
                .iter()
                .any(|later| (&later.size, later.node) == (&page.size, page.node))
            {
                let place = page.node.map_or("without a NUMA node".into(), |node| {
                    format!("for NUMA node {node}")
                });
                self.invalid(
                    "hugepages.pages",
                    &page.size,
                    &format!("this size is listed more than once {place}"),
                );
            }
        }
    }

    fn devices(&mut self, net: &Net) {
        let is_pci_id = |id: &str| {
            let digits = id.strip_prefix("0x").unwrap_or_default();
            (1..=4).contains(&digits.len()) && digits.bytes().all(|digit| digit.is_ascii_hexdigit())
        };
        for device in &net.devices {
            if device.interface_name.as_deref() == Some("") {
                self.invalid("net.devices", &"", "interfaceName must not be empty");
            }
            for (field, id) in [
                ("vendorID", &device.vendor_id),
                ("deviceID", &device.device_id),
            ] {
                if let Some(id) = id.as_deref().filter(|id| !is_pci_id(id)) {
                    self.invalid(
                        "net.devices",
                        &id,
                        &format!("{field} must be 0x and one to four hexadecimal digits"),
                    );
                }
            }
            if let Some(id) = &device.device_id
                && device.vendor_id.is_none()
            {
                self.invalid("net.devices", id, "a deviceID needs its vendorID");
            }
        }
    }

    fn hints(&mut self, profile: &PerformanceProfile) {
        let spec = &profile.spec;
        let Some(hints) = &spec.workload_hints else {
            return;
        };
        if generate::wants_real_time_kernel(profile) && hints.real_time == Some(false) {
            self.invalid(
                "workloadHints.realTime",
                &false,
                "must not be false with the real-time kernel",
            );
        }
        // The capitals in these two fields are what OpenShift's own webhook reports.
        if hints.high_power_consumption == Some(true)
            && hints.per_pod_power_management == Some(true)
        {
            self.invalid(
                "workloadHints.HighPowerConsumption",
                &true,
                "cannot be combined with perPodPowerManagement",
            );
        }
        if hints.mixed_cpus == Some(true) && spec.cpu.shared.as_deref().is_none_or(str::is_empty) {
            self.invalid(
                "workloadHints.MixedCpus",
                &true,
                "needs CPUs in spec.cpu.shared",
            );
        }
    }
}

//! Fills each aggregated ClusterRole with the rules of the roles that it selects.
//!
//! Any role may feed any other, so one sync looks at all of them. A rule that several roles have is
//! listed once.
//!
//! Upstream:
//! `k8s.io/kubernetes/pkg/controller/clusterroleaggregation/clusterroleaggregation_controller.go`.

use futures::FutureExt;
use k8s_openapi::api::rbac::v1::{ClusterRole, PolicyRule};

use super::Controller;
use crate::context::Context;
use crate::machinery::meta::Meta;
use crate::machinery::{ApiResult, Key};

pub(super) fn start(context: &Context) {
    let controller = Controller::new(context, "clusterrole-aggregation-controller");
    let queue = controller.queue.clone();
    // One key stands for all roles.
    controller
        .context
        .informer::<ClusterRole>()
        .on_event(move |_| queue.add_after(Key::cluster(""), super::gather(0)));
    controller.run(|controller, _| sync(controller).boxed());
}

async fn sync(controller: &Controller) -> ApiResult {
    let roles = controller.cache::<ClusterRole>().await;
    for role in roles.list() {
        let Some(aggregation) = &role.aggregation_rule else {
            continue;
        };
        let mut rules: Vec<PolicyRule> = Vec::new();
        let sources = aggregation
            .cluster_role_selectors
            .iter()
            .flatten()
            .flat_map(|selector| roles.select("", selector));
        let others = sources.filter(|source| source.name_str() != role.name_str());
        for rule in others.flat_map(|source| source.rules.clone().unwrap_or_default()) {
            if !rules.contains(&rule) {
                rules.push(rule);
            }
        }
        if role.rules.as_deref().unwrap_or_default() != rules {
            tracing::debug!(
                role = %role.key(),
                rules = rules.len(),
                "updating the role, as the rules that it aggregates have changed"
            );
            controller
                .api
                .update(&ClusterRole {
                    rules: Some(rules),
                    ..ClusterRole::clone(&role)
                })
                .await?;
        }
    }
    Ok(())
}

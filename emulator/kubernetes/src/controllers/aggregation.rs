//! Fills each aggregated ClusterRole with the rules of the roles that it selects.

use futures::FutureExt;
use k8s_openapi::api::rbac::v1::{ClusterRole, PolicyRule};

use super::Controller;
use crate::context::Context;
use crate::machinery::meta::Meta;
use crate::machinery::{ApiResult, Key};

pub(super) fn start(context: &Context) {
    let controller = Controller::new(context, "clusterrole-aggregation-controller");
    let queue = controller.queue.clone();
    // Any role may feed any other, so one key stands for them all.
    controller.context.informer::<ClusterRole>().on_event(move |_| queue.add_after(Key::cluster(""), super::gather(0)));
    controller.run(|controller, _| sync(controller).boxed());
}

async fn sync(controller: &Controller) -> ApiResult {
    let roles = controller.cache::<ClusterRole>().await;
    for role in roles.list() {
        let Some(aggregation) = &role.aggregation_rule else { continue };
        let mut rules: Vec<PolicyRule> = Vec::new();
        let sources =
            aggregation.cluster_role_selectors.iter().flatten().flat_map(|selector| roles.select("", selector));
        for rule in sources
            .filter(|source| source.name_str() != role.name_str())
            .flat_map(|source| source.rules.clone().unwrap_or_default())
        {
            if !rules.contains(&rule) {
                rules.push(rule);
            }
        }
        if role.rules.as_deref().unwrap_or_default() != rules {
            controller.api.update(&ClusterRole { rules: Some(rules), ..ClusterRole::clone(&role) }).await?;
        }
    }
    Ok(())
}

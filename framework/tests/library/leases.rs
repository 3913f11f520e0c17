//! A client sees a node's Lease renewed every ten seconds, though the kubelet sends none while
//! nobody looks.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Node};
use k8s_openapi::jiff::Timestamp;
use kube::{Api, api::WatchEvent};
use kubestage::EmulatedCluster;
use tokio::time::sleep;

use crate::one_node;

const HOUR: Duration = Duration::from_secs(3600);

fn leases(cluster: &EmulatedCluster) -> Api<Lease> {
    Api::namespaced(cluster.client(), "kube-node-lease")
}

fn renewed_at(lease: &Lease) -> Timestamp {
    lease.spec.as_ref().unwrap().renew_time.as_ref().unwrap().0
}

#[test]
fn each_read_finds_the_latest_renewal() {
    one_node().run(async |cluster| {
        let first = renewed_at(&leases(cluster).get("master-0").await.unwrap());
        let started = cluster.elapsed();
        for pause in [
            HOUR,
            Duration::from_secs(3),
            Duration::from_secs(25),
            100 * HOUR,
        ] {
            sleep(pause).await;
            let lease = leases(cluster).get("master-0").await.unwrap();
            let advance = renewed_at(&lease).duration_since(first).unsigned_abs();
            assert!(
                advance.abs_diff(cluster.elapsed() - started) < Duration::from_millis(10_100),
                "{advance:?}"
            );
            let owned_at = lease.metadata.managed_fields.as_ref().unwrap()[0]
                .time
                .as_ref()
                .unwrap()
                .0;
            assert!(
                owned_at.duration_since(renewed_at(&lease)).as_secs() == 0,
                "{lease:?}"
            );
        }
    });
}

#[test]
fn a_watch_misses_no_renewal_since_its_list() {
    one_node().run(async |cluster| {
        sleep(HOUR).await;
        let all = Api::<Lease>::all(cluster.client());
        let list = all.list(&Default::default()).await.unwrap();
        sleep(Duration::from_secs(60)).await;
        let mut last = renewed_at(
            list.iter()
                .find(|it| it.metadata.name.as_deref() == Some("master-0"))
                .unwrap(),
        );
        let events = all
            .watch(
                &Default::default(),
                &list.metadata.resource_version.unwrap(),
            )
            .await
            .unwrap();
        let events: Vec<_> = events.take(12).try_collect().await.unwrap();
        assert_eq!(events.len(), 12);
        for event in events {
            let WatchEvent::Modified(lease) = event else {
                panic!("{event:?}")
            };
            assert_eq!(renewed_at(&lease).duration_since(last).as_secs(), 10);
            last = renewed_at(&lease);
        }
    });
}

#[test]
fn a_deleted_lease_comes_back_but_not_without_its_node() {
    one_node().run(async |cluster| {
        sleep(HOUR).await;
        leases(cluster)
            .delete("master-0", &Default::default())
            .await
            .unwrap();
        sleep(Duration::from_secs(11)).await;
        leases(cluster).get("master-0").await.unwrap();

        sleep(HOUR).await;
        let nodes = Api::<Node>::all(cluster.client());
        nodes
            .delete("master-0", &kube::api::DeleteParams::orphan())
            .await
            .unwrap();
        sleep(Duration::from_secs(60)).await;
        let last = renewed_at(&leases(cluster).get("master-0").await.unwrap());
        sleep(HOUR).await;
        assert_eq!(
            renewed_at(&leases(cluster).get("master-0").await.unwrap()),
            last
        );
    });
}

//! A cluster beside a plain `#[tokio::test]`, and clients of an older kube.

use std::time::Duration;

use futures::TryStreamExt;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi_025::api::core::v1::Namespace as OldNamespace;
use kube::{Api, api::WatchParams};
use kubestage::{Emulator, NodeGroup, Operator, Role, Timestamp, Topology};

use crate::{await_config_map, config_map, config_maps, one_node};

#[tokio::test]
async fn a_client_works_for_as_long_as_its_handle_lives() {
    let cluster = Emulator::new().kubernetes("1.34").start().await;
    let client = cluster.client();
    let watching = tokio::spawn(await_config_map(client.clone(), "mine"));
    config_maps(client.clone())
        .create(&Default::default(), &config_map("mine"))
        .await
        .unwrap();
    watching.await.unwrap();
    drop(cluster);
    let error = config_maps(client).get("mine").await.unwrap_err();
    assert!(
        error
            .to_string()
            .contains("the emulated cluster has stopped"),
        "{error}"
    );
}

#[tokio::test]
async fn a_watch_times_out_by_the_clusters_clock() {
    let cluster = one_node().speed(1000.0).start().await;
    let watch = config_maps(cluster.client())
        .watch(&WatchParams::default().timeout(290), "0")
        .await
        .unwrap();
    // By the test's own clock, the watch would outlast this.
    let events =
        tokio::time::timeout(Duration::from_secs(280), watch.try_collect::<Vec<_>>()).await;
    assert!(!events.unwrap().unwrap().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn an_object_is_dated_by_the_tests_own_clock() {
    for emulator in [one_node(), Emulator::new().topology(Topology::Sno)] {
        let before = Timestamp::now();
        let cluster = emulator.start().await;
        let created = config_maps(cluster.client())
            .create(&Default::default(), &config_map("mine"))
            .await
            .unwrap();
        let created = created.metadata.creation_timestamp.unwrap().0;
        // The API leaves out fractions of a second.
        assert!(
            (before.as_second()..=Timestamp::now().as_second()).contains(&created.as_second()),
            "{created}"
        );
    }
}

#[tokio::test]
async fn nodes_join_and_leave_from_another_runtime() {
    let cluster = one_node().speed(1000.0).start().await;
    let nodes = Api::<Node>::all(cluster.client());
    assert_eq!(
        cluster
            .join(&NodeGroup::named(Role::Worker, ["extra"]))
            .unwrap(),
        ["extra"]
    );
    kube::runtime::wait::await_condition(nodes.clone(), "extra", |node: Option<&Node>| {
        node.is_some()
    })
    .await
    .unwrap();
    cluster.leave("extra").await.unwrap();
    assert!(nodes.get_opt("extra").await.unwrap().is_none());
    assert_eq!(cluster.machines().names(), ["master-0"]);
}

#[tokio::test]
#[should_panic(expected = "a component panicked: on purpose")]
async fn a_components_panic_fails_the_test_when_the_handle_is_dropped() {
    let _cluster = one_node()
        .component(Operator::new("mine", |_| async { panic!("on purpose") }))
        .start()
        .await;
}

#[tokio::test]
#[should_panic(expected = "the cluster did not come up")]
async fn a_cluster_that_does_not_come_up_fails_the_test() {
    let mut group = NodeGroup::new(Role::Master, 1);
    group.kubelet.set("cpuManagerPolicy", "unheard-of");
    let _cluster = one_node().nodes([group]).start().await;
}

async fn namespaces(client: kube_1::Client) -> Result<usize, kube_1::Error> {
    Ok(kube_1::Api::<OldNamespace>::all(client)
        .list(&Default::default())
        .await?
        .items
        .len())
}

async fn old_client(kubeconfig: &str) -> kube_1::Client {
    let kubeconfig = kube_1::config::Kubeconfig::from_yaml(kubeconfig).unwrap();
    let mut config = kube_1::Config::from_custom_kubeconfig(kubeconfig, &Default::default())
        .await
        .unwrap();
    // kube 1 would send even loopback to the machine's proxy.
    config.proxy_url = None;
    config.try_into().unwrap()
}

#[tokio::test]
async fn kube_1_makes_its_own_client_of_the_service_and_of_the_kubeconfig() {
    let cluster = one_node().start().await;
    assert_eq!(
        namespaces(kube_1::Client::new(cluster.service(), "default"))
            .await
            .unwrap(),
        4
    );
    assert_eq!(
        namespaces(old_client(&cluster.kubeconfig().unwrap()).await)
            .await
            .unwrap(),
        4
    );
}

#[tokio::test]
async fn the_kubeconfigs_port_admits_only_its_token() {
    let cluster = one_node().start().await;
    let mut kubeconfig: serde_json::Value = cluster.kubeconfig().unwrap().parse().unwrap();
    kubeconfig["users"][0]["user"]["token"] = "guessed".into();
    let refusal = namespaces(old_client(&kubeconfig.to_string()).await)
        .await
        .unwrap_err();
    assert!(
        matches!(&refusal, kube_1::Error::Api(status) if status.code == 401),
        "{refusal}"
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_request_over_the_kubeconfigs_socket_takes_no_more_cluster_time_than_any_other() {
    one_node().run(async |cluster| {
        let before = cluster.elapsed();
        let client = old_client(&cluster.kubeconfig().unwrap()).await;
        for _ in 0..20 {
            assert_eq!(namespaces(client.clone()).await.unwrap(), 4);
        }
        // Each jump to the cluster's next timer would be seconds.
        assert!(
            (cluster.elapsed() - before).as_secs() < 1,
            "{:?}",
            cluster.elapsed() - before
        );
    });
}

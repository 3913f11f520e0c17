//! What ordinary operators do with their process: signals, sockets, children, the default client
//! and the wall clock.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use kube::{
    Client,
    runtime::{Controller, controller::Action},
};
use kubestage::{BoxError, Emulator, Fault, FaultType, Operator, Timestamp, Topology};
use serde_json::json;

use crate::{await_config_map, config_map, config_maps, is_ready, one_node, pods_in};

async fn announce(client: Client, name: &str) -> Result<(), BoxError> {
    config_maps(client)
        .create(&Default::default(), &config_map(name))
        .await?;
    std::future::pending().await
}

#[test]
fn a_controller_that_shuts_down_on_a_signal_runs_and_is_told_why_it_gets_none() {
    let operator = Operator::new("mine", |container| async move {
        let reconcile = |_, _| async { Ok::<_, kube::Error>(Action::await_change()) };
        let controller = Controller::new(config_maps(container.client()), Default::default())
            .shutdown_on_signal();
        controller
            .run(reconcile, |_, _, _| Action::await_change(), Arc::new(()))
            .for_each(|_| async {})
            .await;
        Ok(())
    });
    one_node().component(operator).run(async |cluster| {
        let pod = pods_in(cluster.client(), "mine").await.remove(0);
        assert!(is_ready(&pod));
        let name = pod.metadata.name.unwrap();
        let said = Arc::new(parking_lot::Mutex::new(String::new()));
        let machines = cluster.machines().clone();
        let last_line = said.clone();
        let logger = name.clone();
        let _following = cluster.machines().on_change(move |_| {
            let lines = machines
                .log("mine", &logger, "mine", false)
                .unwrap_or_default();
            lines
                .last()
                .into_iter()
                .for_each(|line| last_line.lock().clone_from(&line.text));
        });
        let pods =
            kube::Api::<k8s_openapi::api::core::v1::Pod>::namespaced(cluster.client(), "mine");
        pods.delete(&name, &Default::default()).await.unwrap();
        tokio::time::sleep(Duration::from_secs(10)).await;
        assert!(pods.get_opt(&name).await.unwrap().is_none());
        assert!(
            said.lock().contains("run it as a `program`"),
            "{}",
            said.lock()
        );
    });
}

#[test]
fn the_default_client_is_the_pods_own_and_faults_reach_it() {
    let operator = Operator::new("mine", |_| async {
        let client = Client::try_default().await?;
        assert_eq!(client.default_namespace(), "mine");
        tokio::time::sleep(Duration::from_secs(60)).await;
        announce(client, "hello").await
    });
    one_node().component(operator).run(async |cluster| {
        let fault = cluster
            .inject(
                Fault::new(FaultType::Error)
                    .component("mine")
                    .resource("cm"),
            )
            .unwrap();
        await_config_map(cluster.client(), "hello").await;
        assert!(fault.has_struck());
        let write = cluster
            .journal()
            .into_iter()
            .find(|entry| entry.name() == "hello")
            .unwrap();
        assert_eq!(write.author(), "system:serviceaccount:mine:mine");
        assert_eq!(cluster.machines().programs()[0].crashes, 1);
    });
}

/// It starts itself again, as a developer behind a proxy, whose kubeconfig and whose pod both lead
/// to a cluster.
#[test]
fn the_default_client_never_finds_the_developers_cluster() {
    const INSIDE: &str = "KUBESTAGE_TEST_AS_DEVELOPER";
    let found = async || {
        kube::Config::infer()
            .await
            .map(|config| config.cluster_url.to_string())
    };
    if std::env::var_os(INSIDE).is_some() {
        let before = tokio::runtime::Runtime::new().unwrap().block_on(found());
        assert_eq!(before.unwrap(), "https://127.0.0.1:1/");
        let error = one_node().run(async |_| found().await.unwrap_err().to_string());
        assert!(
            error.contains("kubestage keeps your own cluster away"),
            "{error}"
        );
        assert!(std::env::var_os("KUBERNETES_SERVICE_HOST").is_none());
        let on_kube_1 = Operator::new("mine", |container| async move {
            kube_1::Client::try_default()
                .await?
                .apiserver_version()
                .await?;
            announce(container.client(), "reached").await
        });
        one_node()
            .component(on_kube_1)
            .run(async |cluster| await_config_map(cluster.client(), "reached").await);
        return;
    }
    let kubeconfig = json!({
        "clusters": [{"name": "own", "cluster": {"server": "https://127.0.0.1:1"}}],
        "contexts": [{"name": "own", "context": {"cluster": "own"}}],
        "current-context": "own",
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, kubeconfig.to_string()).unwrap();
    let mut again = std::process::Command::new(std::env::current_exe().unwrap());
    again
        .arg("never_finds_the_developers_cluster")
        .env(INSIDE, "1")
        .env("KUBECONFIG", file.path());
    again.env("HTTPS_PROXY", "http://127.0.0.1:1");
    let output = again
        .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success() && text.contains("1 passed"),
        "{text}"
    );
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn replicas_bind_one_port_and_each_answers_its_own_probe() {
    let labels = json!({"app": "mine"});
    let probe = json!({"httpGet": {"path": "/health", "port": 8080}});
    let deployment = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "mine"},
        "spec": {
            "replicas": 3, "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels},
                "spec": {"containers": [{"name": "mine", "image": "example.com/mine", "readinessProbe": probe}]},
            },
        },
    });
    let starts = Arc::new(std::sync::atomic::AtomicU32::new(0));
    let operator = Operator::new("mine", move |_| {
        // The first replica is unwell, to show that a probe reaches no other.
        let is_first = starts.fetch_add(1, std::sync::atomic::Ordering::Relaxed) == 0;
        let status = if is_first {
            http::StatusCode::SERVICE_UNAVAILABLE
        } else {
            http::StatusCode::OK
        };
        async move {
            let listener = tokio::net::TcpListener::bind("0.0.0.0:8080").await?;
            assert!(listener.local_addr()?.ip().is_loopback());
            loop {
                let health = tower::service_fn(move |_| async move {
                    Ok(http::Response::builder()
                        .status(status)
                        .body(kubestage::Body::empty())?)
                });
                let (stream, _) = listener.accept().await?;
                tokio::spawn(kubestage_sim::wire::serve(
                    stream,
                    kubestage_sim::HttpService::new(health),
                ));
            }
        }
    });
    one_node()
        .component(operator.image("example.com/mine").object(&deployment))
        .run(async |cluster| {
            let pods = pods_in(cluster.client(), "default").await;
            assert_eq!(
                (pods.len(), pods.iter().filter(|pod| is_ready(pod)).count()),
                (3, 2)
            );
        });
}

#[test]
#[cfg(target_os = "linux")]
fn the_clock_does_not_run_away_from_a_child_process() {
    let operator = Operator::new("mine", |container| async move {
        let child = tokio::process::Command::new("sh")
            .args(["-c", "sleep 0.3; printf answered"])
            .output();
        // Free to jump, the cluster would be days further by then.
        let output = tokio::time::timeout(Duration::from_secs(120), child).await??;
        announce(container.client(), &String::from_utf8(output.stdout)?).await
    });
    one_node().component(operator).run(async |cluster| {
        await_config_map(cluster.client(), "answered").await;
        assert_eq!(cluster.machines().programs()[0].crashes, 0);
    });
}

#[test]
fn a_new_object_is_new_by_the_wall_clock() {
    one_node().run(async |cluster| {
        let created = config_maps(cluster.client())
            .create(&Default::default(), &config_map("mine"))
            .await
            .unwrap();
        let age = Timestamp::now().duration_since(created.metadata.creation_timestamp.unwrap().0);
        assert!(age.as_secs() < 60, "{age:?}");
    });
}

#[test]
#[should_panic(expected = "run this operator as a `program`")]
fn a_runtime_of_its_own_is_sent_to_program() {
    let operator = Operator::new("mine", |_| async {
        tokio::runtime::Handle::current().block_on(async {});
        Ok(())
    });
    one_node().component(operator).run(async |_| {});
}

#[test]
fn an_operator_runs_beside_a_cluster_without_nodes() {
    let operator = Operator::new("mine", |container| announce(container.client(), "hello"));
    Emulator::new()
        .kubernetes("1.34")
        .topology(Topology::None)
        .component(operator)
        .run(async |cluster| {
            await_config_map(cluster.client(), "hello").await;
            // The pods of a node that is missing are collected after a minute.
            tokio::time::sleep(Duration::from_secs(600)).await;
            let pods = cluster
                .journal()
                .into_iter()
                .filter(|entry| entry.resource() == "pods");
            assert_eq!(
                pods.filter(|entry| entry.verb() == kubestage::JournalVerb::Create)
                    .count(),
                1
            );
            assert!(is_ready(&pods_in(cluster.client(), "mine").await[0]));
            let nodes = kube::Api::<k8s_openapi::api::core::v1::Node>::all(cluster.client());
            assert!(
                nodes
                    .list(&Default::default())
                    .await
                    .unwrap()
                    .items
                    .is_empty()
            );
            assert!(cluster.machines().names().is_empty());

            cluster
                .join(&kubestage::NodeGroup::new(kubestage::Role::Worker, 1))
                .unwrap();
            let pods =
                kube::Api::<k8s_openapi::api::core::v1::Pod>::namespaced(cluster.client(), "mine");
            pods.delete_collection(&Default::default(), &Default::default())
                .await
                .unwrap();
            tokio::time::sleep(Duration::from_secs(600)).await;
            let pod = pods_in(cluster.client(), "mine").await.remove(0);
            assert_eq!(pod.spec.unwrap().node_name.unwrap(), "worker-0");
        });
}

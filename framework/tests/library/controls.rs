//! What `Emulator` has of a scenario: Day-0 files, images, mocks, faults, the journal and a
//! deadline.

use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kube::{Api, runtime::wait::await_condition};
use kubestage::{Call, Fault, FaultType, ImageBehaviour, ManifestFile, MockRule, Power};

use crate::{config_maps, one_node};

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn a_day0_pod_calls_a_mock_until_the_mock_relents() {
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: caller}, spec: {containers: [{name: main, image: caller}]}}";
    let mut image = ImageBehaviour::default();
    image.calls = vec![Call::new("http://bmc.mock/power")];
    let mut refusal = MockRule::default();
    refusal.status = Some(503);
    let emulator = one_node()
        .day0(ManifestFile::new("pod.yaml", pod))
        .image("caller", image)
        .mock("bmc", [refusal]);
    emulator.run(async |cluster| {
        let statuses = || {
            let calls = cluster
                .journal()
                .into_iter()
                .filter(|entry| entry.resource() == "requests");
            calls
                .map(|call| call.object()["status"].as_u64().unwrap())
                .collect::<Vec<_>>()
        };
        tokio::time::sleep(Duration::from_secs(60)).await;
        let mut expected = vec![503; statuses().len().max(1)];
        cluster.replace_mock("bmc", [MockRule::default()]).unwrap();
        tokio::time::sleep(HOUR).await;
        expected.push(200);
        assert_eq!(statuses(), expected);
    });
}

#[test]
fn a_power_loss_starts_and_ends_when_it_is_told_to() {
    one_node().run(async |cluster| {
        let fault = cluster
            .inject(
                Fault::new(FaultType::PowerLoss)
                    .node("master-0")
                    .after(HOUR)
                    .lasting(HOUR),
            )
            .unwrap();
        let mut seen = Vec::new();
        for pause in [HOUR / 2, HOUR, HOUR] {
            tokio::time::sleep(pause).await;
            seen.push((
                fault.has_struck(),
                cluster.machines().host("master-0").unwrap().power,
            ));
        }
        assert_eq!(
            seen,
            [
                (false, Power::Running),
                (true, Power::Off),
                (true, Power::Running)
            ]
        );
    });
}

#[test]
fn a_fault_that_makes_no_sense_is_refused() {
    one_node().run(async |cluster| {
        for (fault, expected) in [
            (
                Fault::new(FaultType::Crash),
                "a `crash` fault needs `component`",
            ),
            (
                Fault::new(FaultType::Error).node("master-0"),
                "`node` means nothing for a `error` fault",
            ),
            (
                Fault::new(FaultType::Reboot).node("other"),
                "there is no emulated machine called `other`",
            ),
            (
                Fault::new(FaultType::Error).resource("gadgets"),
                "the cluster has no kind `gadgets`",
            ),
        ] {
            assert_eq!(cluster.inject(fault).err().unwrap().message, expected);
        }
    });
}

#[test]
fn no_fault_hits_the_tests_own_requests() {
    one_node().run(async |cluster| {
        cluster
            .inject(Fault::new(FaultType::Outage).lasting(HOUR))
            .unwrap();
        config_maps(cluster.client())
            .get("kube-root-ca.crt")
            .await
            .unwrap();
    });
}

#[test]
#[should_panic(expected = "has polled or watched for a day")]
fn a_watch_for_what_never_comes_fails() {
    one_node().run(async |cluster| {
        let nodes = Api::<Node>::all(cluster.client());
        drop(await_condition(nodes, "missing", |node: Option<&Node>| node.is_some()).await);
    });
}

#[test]
#[should_panic(expected = "something that can never wake it")]
fn a_wait_that_nothing_can_end_fails_at_once() {
    one_node().run(async |_| std::future::pending::<()>().await);
}

#[test]
fn the_journal_does_not_grow_while_nothing_happens() {
    one_node().run(async |cluster| {
        tokio::time::sleep(HOUR).await;
        let before = cluster.journal().len();
        tokio::time::sleep(HOUR).await;
        assert_eq!(cluster.journal().len(), before);
    });
}

#[test]
fn a_long_sleep_is_no_endless_wait() {
    one_node()
        .topology(kubestage::Topology::None)
        .run(async |cluster| {
            tokio::time::sleep(72 * HOUR).await;
            assert!(cluster.elapsed() >= 72 * HOUR);
        });
}

#[test]
#[should_panic(expected = "its deadline of 1h")]
fn a_deadline_limits_every_wait() {
    one_node()
        .deadline(HOUR)
        .run(async |_| tokio::time::sleep(2 * HOUR).await);
}

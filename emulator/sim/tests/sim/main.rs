//! The transport, the network and the clock, against a service that only notes what reaches it.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, future::join_all};
use http::{Request, Response};
use kubestage_sim::{
    Body, Clock, Connection, Effect, Fault, HttpService, Identity, Network, NetworkError, Seed,
    Simulation, Transport,
};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

type Arrivals = Arc<Mutex<Vec<String>>>;

/// Answers a watch with a line each second, and anything else with `{}`.
fn server() -> (HttpService, Arrivals) {
    let arrivals = Arrivals::default();
    let noted = arrivals.clone();
    let service = tower::service_fn(move |request: Request<Body>| {
        noted.lock().push(request.uri().to_string());
        let ticks = futures::stream::unfold((), |()| {
            sleep(Duration::from_secs(1)).map(|()| Some((Ok::<_, String>("tick\n"), ())))
        });
        let body = if request.uri().query() == Some("watch=true") {
            Body::from_stream(ticks)
        } else {
            "{}".into()
        };
        async { Ok(Response::new(body)) }
    });
    (HttpService::new(service), arrivals)
}

fn simulate<T: Send>(
    seed: u64,
    body: impl AsyncFnOnce(Transport, Arrivals, Clock) -> T + Send,
) -> T {
    Simulation::new(Seed::new(seed)).run(|clock| async move {
        let (service, arrivals) = server();
        body(
            Transport::new(service, &clock, Seed::new(seed)),
            arrivals,
            clock,
        )
        .await
    })
}

async fn post(connection: &Connection, name: &str) -> Option<u16> {
    let sent = connection.send(
        Request::post(format!("/api/v1/pods/{name}"))
            .body(Body::empty())
            .unwrap(),
    );
    timeout(Duration::from_secs(60), sent)
        .await
        .ok()?
        .ok()
        .map(|response| response.status().as_u16())
}

async fn watch(connection: &Connection) -> axum::body::BodyDataStream {
    let request = Request::get("/api/v1/pods?watch=true")
        .body(Body::empty())
        .unwrap();
    connection
        .send(request)
        .await
        .unwrap()
        .into_body()
        .into_data_stream()
}

fn arrival_order(seed: u64, names: Vec<String>) -> Vec<String> {
    simulate(seed, async |transport, arrivals, _| {
        let connection = transport.connect(Identity::admin("a"));
        join_all(names.iter().map(|name| post(&connection, name))).await;
        arrivals.lock().clone()
    })
}

#[test]
fn the_seed_and_not_the_sender_orders_concurrent_requests() {
    let names: Vec<String> = (0..20).map(|number| number.to_string()).collect();
    let reversed = names.iter().rev().cloned().collect();
    assert_eq!(arrival_order(1, names.clone()), arrival_order(1, reversed));
    assert_ne!(arrival_order(1, names.clone()), arrival_order(2, names));
}

#[test]
fn the_gate_does_not_cap_requests_a_second() {
    simulate(0, async |transport, arrivals, clock| {
        let connection = transport.connect(Identity::admin("a"));
        let names = (0..5000).map(|it| it.to_string()).collect::<Vec<_>>();
        join_all(names.iter().map(|name| post(&connection, name))).await;
        assert_eq!(arrivals.lock().len(), 5000);
        assert!(clock.elapsed() <= Duration::from_millis(10));
    });
}

#[test]
fn a_crash_comes_before_or_after_the_nth_write() {
    for (effect, arrived) in [(Effect::CrashBefore, 1), (Effect::CrashAfter, 2)] {
        simulate(0, async |transport, arrivals, _| {
            let victim = transport.connect(Identity::admin("victim"));
            let bystander = transport.connect(Identity::admin("other"));
            let mut fault = Fault::new(effect);
            fault.actor = Some("victim".into());
            fault.skip = 1;
            transport.inject(fault);
            assert_eq!(
                [
                    post(&victim, "a").await,
                    post(&victim, "b").await,
                    post(&victim, "c").await
                ],
                [Some(200), None, None]
            );
            assert_eq!(arrivals.lock().len(), arrived);
            assert!(victim.crashed().now_or_never().is_some());
            assert_eq!(post(&bystander, "d").await, Some(200));
        });
    }
}

#[test]
fn a_lost_answer_takes_effect_and_an_error_does_not() {
    for (effect, status, arrived) in [
        (Effect::LoseAnswer, None, 2),
        (Effect::Status(409), Some(409), 1),
    ] {
        simulate(0, async |transport, arrivals, _| {
            let connection = transport.connect(Identity::admin("a"));
            let mut fault = Fault::new(effect);
            fault.times = Some(1);
            let handle = transport.inject(fault);
            assert_eq!(
                [post(&connection, "a").await, post(&connection, "b").await],
                [status, Some(200)]
            );
            assert_eq!((arrivals.lock().len(), handle.hits()), (arrived, 1));
        });
    }
}

#[test]
fn watches_are_held_back_expired_and_broken() {
    simulate(0, async |transport, _, clock| {
        let connection = transport.connect(Identity::admin("a"));
        let mut events = watch(&connection).await;
        transport.inject(Fault::new(Effect::DelayWatch(Duration::from_secs(30))));
        assert_eq!(events.next().await.unwrap().unwrap(), "tick\n");
        assert!(clock.elapsed() >= Duration::from_secs(30));
        transport.inject(Fault::new(Effect::ExpireWatch(Duration::from_secs(5))));
        assert!(
            String::from_utf8_lossy(&events.next().await.unwrap().unwrap())
                .contains(r#""code":410"#)
        );
        assert!(events.next().await.is_none());
        let mut events = watch(&connection).await;
        drop(connection);
        assert!(events.next().await.unwrap().is_err());
    });
}

#[test]
fn a_partition_cuts_off_one_node_and_an_outage_spares_the_test() {
    simulate(0, async |transport, _, _| {
        let [near, far] = ["near", "far"].map(|node| transport.connect(Identity::node(node)));
        transport.partition("far", true);
        assert_eq!(
            [post(&near, "a").await, post(&far, "a").await],
            [Some(200), None]
        );
        transport.partition("far", false);
        assert_eq!(post(&far, "a").await, Some(200));
        transport.inject(Fault::new(Effect::Outage));
        let test = transport.connect(Identity::admin("test").spared());
        assert_eq!(
            [post(&near, "a").await, post(&test, "a").await],
            [None, Some(200)]
        );
    });
}

#[test]
fn a_server_that_is_away_answers_only_the_test_and_no_healing_brings_it_back() {
    simulate(0, async |transport, _, _| {
        let client = transport.connect(Identity::admin("client"));
        let test = transport.connect(Identity::admin("test").spared());
        let mut events = watch(&client).await;
        transport.set_away(true);
        transport.heal();
        assert!(events.next().await.unwrap().is_err());
        assert_eq!(
            [post(&client, "a").await, post(&test, "a").await],
            [None, Some(200)]
        );
        transport.set_away(false);
        assert_eq!(post(&client, "a").await, Some(200));
    });
}

#[test]
fn an_address_answers_only_while_its_listener_lives() {
    simulate(0, async |_, _, _| {
        let network = Network::new();
        let call = || {
            network.call(
                Request::get("http://graph.mock/a")
                    .body(Body::empty())
                    .unwrap(),
            )
        };
        let listener = network.listen("graph.mock", server().0);
        assert!(call().await.is_ok());
        drop(listener);
        assert!(
            matches!(call().await, Err(NetworkError::Refused(address)) if address == "graph.mock:80")
        );
    });
}

#[test]
fn unmodified_code_sees_seeded_entropy_and_cluster_time() {
    let observe = |seed| {
        simulate(seed, async |_, _, clock| {
            sleep(Duration::from_secs(3600)).await;
            assert_eq!(clock.now().to_string(), "2025-01-01T01:00:00Z");
            (
                (0..50)
                    .collect::<HashSet<u32>>()
                    .into_iter()
                    .collect::<Vec<_>>(),
                jiff::Timestamp::now().as_second(),
            )
        })
    };
    let (first, wall_clock) = observe(1);
    assert_eq!(
        first == observe(1).0 && wall_clock == 1_735_693_200,
        Simulation::INTERPOSED
    );
    assert_ne!(first, observe(2).0);
}

#[test]
fn the_seed_decides_the_bytes_of_the_getrandom_crate_but_never_those_of_ring() {
    let repeats = |draw: fn() -> [u8; 32]| {
        simulate(1, async |_, _, _| draw()) == simulate(1, async |_, _, _| draw())
    };
    let from_ring = || {
        ring::rand::generate(&ring::rand::SystemRandom::new())
            .unwrap()
            .expose()
    };
    let from_getrandom = || {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).unwrap();
        bytes
    };
    assert!(
        !repeats(from_ring),
        "keys for TLS would follow from the seed"
    );
    assert_eq!(repeats(from_getrandom), Simulation::INTERPOSED);
}

#[test]
fn only_real_time_shrinks_work_and_no_further_than_its_floor() {
    let secs = Duration::from_secs;
    let times = |clock: &Clock| {
        [1, 100, 1000].map(|work| clock.work_time_with_floor(secs(work), secs(5)).as_secs())
    };
    assert_eq!(times(&Clock::real()), [1, 5, 10]);
    assert_eq!(
        simulate(0, async |_, _, clock| times(&clock)),
        [1, 100, 1000]
    );
}

#[test]
fn in_real_time_the_start_of_a_wait_stays_and_the_rest_goes_a_hundred_times_as_fast() {
    use kubestage_sim::Wait;
    let millis = |clock: &Clock, wait| {
        [1, 60, 3600].map(|it| clock.time_for(wait, Duration::from_secs(it)).as_millis())
    };
    assert_eq!(millis(&Clock::real(), Wait::Work), [1_000, 1_590, 36_990]);
    assert_eq!(millis(&Clock::real(), Wait::Pause), [1_000, 5_550, 40_950]);
    assert_eq!(
        millis(&Clock::real(), Wait::Deadline),
        [1_000, 60_000, 333_000]
    );
    assert_eq!(
        simulate(0, async |_, _, clock| millis(&clock, Wait::Deadline)),
        [1_000, 60_000, 3_600_000]
    );
}

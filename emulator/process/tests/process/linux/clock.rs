//! Programs and the runtime keep one clock.
//!
//! Each test starts a shell script or a guest on virtual time, and checks how much time passed for
//! both sides. A guest's last line has the seconds that went by on its monotonic clock and on its
//! wall clock.

use std::time::Duration;

use kubestage_process::{Listener, Notice, Supervisor};
use libtest_mimic::Trial;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::{Instant, sleep},
};

use super::{guest, on_virtual_time, outcome, shell, trial, trials};

pub fn trials() -> Vec<Trial> {
    let mut all = trials![
        a_timeout_ends_a_longer_sleep,
        time_stands_while_processes_come_and_go,
        time_stands_while_a_request_is_answered,
        a_program_that_spins_for_ever_lets_time_pass_and_is_named,
        a_loop_of_brief_programs_spins_too,
        a_program_that_only_prints_lets_time_pass,
        a_suspended_program_lets_time_pass,
        what_cannot_keep_virtual_time_is_noticed,
        nothing_outlives_its_handle_on_either_clock,
    ];
    all.extend(
        guest::WAITS
            .map(|wait| trial(format!("{wait}_takes_five_virtual_minutes"), || waits(wait))),
    );
    all
}

fn waits(name: &str) {
    on_virtual_time(async |supervisor| {
        let started = Instant::now();
        let outcome = outcome(supervisor.spawn(name, guest(name)).await.unwrap()).await;
        assert_eq!(outcome, (0, "300 300".to_owned()));
        assert!(
            (300..=301).contains(&started.elapsed().as_secs()),
            "{:?}",
            started.elapsed()
        );
    });
}

fn a_timeout_ends_a_longer_sleep() {
    on_virtual_time(async |supervisor| {
        let started = Instant::now();
        let (code, _) = outcome(
            supervisor
                .spawn("sh", shell("timeout 120 sleep 1000"))
                .await
                .unwrap(),
        )
        .await;
        assert_eq!((code, started.elapsed().as_secs()), (124, 120));
    });
}

/// A parent that is preempted while it collects a child looks asleep in `/proc/PID/stat`.
fn time_stands_while_processes_come_and_go() {
    on_virtual_time(async |supervisor| {
        let started = Instant::now();
        let script = "for i in $(seq 300); do sleep 1; echo a | cat; done";
        let (code, _) = outcome(supervisor.spawn("sh", shell(script)).await.unwrap()).await;
        assert_eq!(code, 0);
        assert!(
            (300..330).contains(&started.elapsed().as_secs()),
            "{:?}",
            started.elapsed()
        );
    });
}

fn time_stands_while_a_request_is_answered() {
    on_virtual_time(async |supervisor| {
        let listener = Listener::on_loopback(&supervisor).unwrap();
        let mut client = guest("chat");
        client.set("PEER", listener.address().unwrap().to_string());
        tokio::spawn(async move {
            let (mut stream, _) = listener.accept().await.unwrap();
            while stream.read_exact(&mut [0; 2]).await.is_ok() {
                sleep(Duration::from_secs(1)).await;
                stream.write_all(&vec![0; 200_000]).await.unwrap();
            }
        });
        assert_eq!(
            outcome(supervisor.spawn("client", client).await.unwrap()).await,
            (0, "200 200".to_owned())
        );
    });
}

fn a_program_that_spins_for_ever_lets_time_pass_and_is_named() {
    on_virtual_time(async |supervisor| {
        let _spinner = supervisor
            .spawn("spinner", shell("while :; do :; done"))
            .await
            .unwrap();
        let sleeper = supervisor.spawn("sleeper", guest("poll")).await.unwrap();
        assert_eq!(outcome(sleeper).await, (0, "300 300".to_owned()));
        assert_eq!(
            supervisor.next_notice().await,
            Notice::Spins("spinner".into())
        );
    });
}

fn a_loop_of_brief_programs_spins_too() {
    on_virtual_time(async |supervisor| {
        let _spinner = supervisor
            .spawn("loop", shell("while :; do /bin/true; done"))
            .await
            .unwrap();
        let started = Instant::now();
        assert_eq!(supervisor.next_notice().await, Notice::Spins("loop".into()));
        assert!(
            started.elapsed() < Duration::from_secs(30),
            "time jumped, to {:?}",
            started.elapsed()
        );
    });
}

fn a_program_that_only_prints_lets_time_pass() {
    on_virtual_time(async |supervisor| {
        let mut process = supervisor
            .spawn("yes", shell("yes | tr -d '\\n'"))
            .await
            .unwrap();
        let mut lengths = Vec::new();
        let followed = tokio::time::timeout(
            Duration::from_secs(60),
            process.follow(|line| lengths.push(line.len())),
        );
        assert!(followed.await.is_err());
        assert_eq!(lengths.iter().max(), Some(&(16 << 10)));
        assert!(lengths.iter().sum::<usize>() < 16 << 20);
    });
}

fn a_suspended_program_lets_time_pass() {
    on_virtual_time(async |supervisor| {
        let script = "sleep 10 & kill -STOP $!; sleep 100; kill -0 $! && kill -CONT $! && wait $! && echo done";
        assert_eq!(
            outcome(supervisor.spawn("sh", shell(script)).await.unwrap()).await,
            (0, "done".to_owned())
        );
    });
}

fn what_cannot_keep_virtual_time_is_noticed() {
    on_virtual_time(async |supervisor| {
        for (name, notice) in [
            ("debug", Notice::Debugger as fn(_) -> _),
            ("socket_timeout", Notice::SocketTimeout),
        ] {
            outcome(supervisor.spawn(name, guest(name)).await.unwrap()).await;
            assert_eq!(supervisor.next_notice().await, notice(name.to_owned()));
        }
    });
}

fn nothing_outlives_its_handle_on_either_clock() {
    let escape = async |supervisor: Supervisor| {
        let script = "(setsid sh -c 'echo $$; exec sleep 86400' &); exec sleep 86400";
        let mut process = supervisor.spawn("sh", shell(script)).await.unwrap();
        let (tell, mut told) = tokio::sync::mpsc::unbounded_channel();
        let daemon = tokio::select! {
            line = told.recv() => format!("/proc/{}", line.unwrap()),
            code = process.follow(|line| tell.send(line.to_owned()).unwrap()) => panic!("it ended with {code}"),
        };
        assert!(std::fs::exists(&daemon).unwrap());
        drop(process);
        daemon
    };
    on_virtual_time(async |supervisor| {
        let daemon = escape(supervisor).await;
        // A keeper that works for long lets time creep on, as any busy program does. A minute
        // passes only once it is done.
        sleep(Duration::from_secs(60)).await;
        assert!(!std::fs::exists(daemon).unwrap());
    });

    let supervisor = Supervisor::on_real_time();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let daemon = runtime.block_on(escape(supervisor.clone()));
    supervisor.finish();
    assert!(!std::fs::exists(daemon).unwrap());
}

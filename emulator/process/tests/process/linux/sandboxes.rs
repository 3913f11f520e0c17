//! What a program in a sandbox can and cannot reach.
//!
//! Each test starts a shell script or a guest on a fabric of its own, with this machine's files as
//! its root.

use std::{fs, net::Ipv4Addr, path::Path, time::Duration};

use kubestage_process::{Command, Error, Fabric, Mount, Process, Root, Sandbox, Supervisor};
use libtest_mimic::Trial;
use tokio::{io::AsyncWriteExt, time::sleep};

use super::{guest, on_virtual_time, outcome, shell, trials};

pub fn trials() -> Vec<Trial> {
    trials![
        only_tmp_and_writable_mounts_can_be_written,
        root_cannot_undo_a_read_only_mount,
        a_socket_of_this_machine_is_out_of_reach,
        each_interface_has_its_own_ports_and_reaches_only_the_fabric,
        the_first_process_dies_of_a_fault_and_ignores_an_unhandled_sigterm,
        a_second_program_runs_in_the_same_sandbox,
        a_missing_program_is_named,
    ]
}

const FIRST: Ipv4Addr = Ipv4Addr::new(10, 128, 0, 2);
const SECOND: Ipv4Addr = Ipv4Addr::new(10, 128, 0, 3);

struct Rig {
    supervisor: Supervisor,
    fabric: Fabric,
}

impl Rig {
    fn new(supervisor: Supervisor) -> Self {
        Self {
            fabric: Fabric::new(&supervisor).unwrap(),
            supervisor,
        }
    }

    async fn start(
        &self,
        address: Ipv4Addr,
        command: Command,
        mounts: Vec<Mount>,
    ) -> Result<Process, Error> {
        let mut sandbox = Sandbox::default();
        sandbox.root = Root::Machine {
            keep: vec![std::env::current_exe().unwrap()],
        };
        sandbox.hostname = "box".into();
        sandbox.mounts = mounts;
        self.supervisor
            .spawn_isolated("box", command, sandbox, self.fabric.attach(address)?)
            .await
    }

    async fn run(&self, command: Command, mounts: Vec<Mount>) -> (i32, String) {
        outcome(self.start(FIRST, command, mounts).await.unwrap()).await
    }
}

/// A folder that a sandbox sees as part of this machine.
fn visible_folder() -> tempfile::TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

fn only_tmp_and_writable_mounts_can_be_written() {
    let folder = visible_folder();
    let [plain, data, sealed] = ["plain", "data", "sealed"].map(|name| folder.path().join(name));
    for path in [&plain, &data, &sealed] {
        fs::create_dir(path).unwrap();
    }
    // A mount point that a link in a volume leads to is made inside the sandbox.
    std::os::unix::fs::symlink(plain.join("made"), data.join("link")).unwrap();
    let mounts = vec![
        Mount::read_only(&sealed, "/etc/new/data/link"),
        Mount::read_only(&data, "/etc/new/data").writable(true),
        Mount::read_only(&sealed, "/var/run/sealed"),
    ];
    let script = format!(
        "for folder in / /etc /etc/new /etc/new/data /var/run/sealed /tmp /proc/sys/vm {}; do
           touch $folder/probe 2>/dev/null && echo $folder
         done; test -s /etc/passwd && echo $$ $(uname -n)",
        plain.display()
    );
    let outcome =
        on_virtual_time(async |supervisor| Rig::new(supervisor).run(shell(&script), mounts).await);
    assert_eq!(outcome, (0, "/etc/new/data\n/tmp\n1 box".to_owned()));
    assert!(data.join("probe").exists() && !Path::new("/etc/new").exists());
    assert_eq!(fs::read_dir(plain).unwrap().count(), 0);
}

fn root_cannot_undo_a_read_only_mount() {
    let folder = visible_folder();
    let mounts = vec![Mount::read_only(folder.path(), "/data")];
    let outcome = on_virtual_time(async |supervisor| {
        Rig::new(supervisor).run(guest("remount"), mounts).await
    });
    assert_eq!(outcome, (0, "0 0".to_owned()));
}

fn a_socket_of_this_machine_is_out_of_reach() {
    let folder = visible_folder();
    let path = folder.path().join("s");
    let _served = std::os::unix::net::UnixListener::bind(&path).unwrap();
    let script = format!("test -e {0} && ! test -S {0}", path.display());
    assert_eq!(
        on_virtual_time(async |supervisor| Rig::new(supervisor).run(shell(&script), vec![]).await)
            .0,
        0
    );
}

fn each_interface_has_its_own_ports_and_reaches_only_the_fabric() {
    let on_this_machine = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    on_virtual_time(async |supervisor| {
        let rig = Rig::new(supervisor);
        let mut servers = Vec::new();
        for (address, word) in [(FIRST, "first"), (SECOND, "second")] {
            let mut server = guest("serve");
            server.set("WORD", word);
            servers.push(rig.start(address, server, vec![]).await.unwrap());
        }
        let listener = rig.fabric.listen(Ipv4Addr::new(10, 0, 0, 1), 443).unwrap();
        tokio::spawn(async move {
            while let Ok((mut stream, peer)) = listener.accept().await {
                stream
                    .write_all(peer.ip().to_string().as_bytes())
                    .await
                    .unwrap();
            }
        });
        sleep(Duration::from_secs(1)).await;
        let call = async |peer: &str| {
            let mut client = guest("call");
            client.set("PEER", peer);
            rig.run(client, vec![]).await.1
        };
        assert_eq!(call("127.0.0.1:80").await, "first 0 0");
        assert_eq!(call("10.128.0.3:80").await, "second 0 0");
        assert_eq!(call("10.0.0.1:443").await, "10.128.0.2 0 0");
        assert_eq!(call("10.0.0.2:443").await, "connection refused 0 0");
        assert_eq!(
            call(&on_this_machine.local_addr().unwrap().to_string()).await,
            "connection refused 0 0"
        );
        rig.fabric.find(SECOND).unwrap().set_routed(false).unwrap();
        assert_eq!(call("10.128.0.3:80").await, "timed out 300 300");
    });
}

fn the_first_process_dies_of_a_fault_and_ignores_an_unhandled_sigterm() {
    on_virtual_time(async |supervisor| {
        let rig = Rig::new(supervisor);
        assert_eq!(rig.run(guest("crash"), vec![]).await.0, 139);
        // As in any container, `abort` cannot signal the first process, and faults instead.
        assert!(rig.run(guest("abort"), vec![]).await.0 > 128);
        for (script, code) in [
            ("exec sleep 100", 0),
            ("trap 'exit 7' TERM; sleep 100 & wait", 7),
        ] {
            let process = rig.start(FIRST, shell(script), vec![]).await.unwrap();
            sleep(Duration::from_secs(1)).await;
            process.handle().terminate();
            assert_eq!(outcome(process).await.0, code, "{script}");
        }
    });
}

fn a_second_program_runs_in_the_same_sandbox() {
    on_virtual_time(async |supervisor| {
        let first = Rig::new(supervisor)
            .start(FIRST, shell("echo here >/tmp/mark; sleep 100"), vec![])
            .await
            .unwrap();
        let second = first
            .handle()
            .exec(shell("sleep 5; cat /tmp/mark; uname -n; touch /probe"))
            .await
            .unwrap();
        let (code, printed) = outcome(second).await;
        assert!(
            code == 1 && printed.starts_with("here\nbox\n") && printed.contains("Read-only"),
            "{printed}"
        );
    });
}

fn a_missing_program_is_named() {
    on_virtual_time(async |supervisor| {
        let started = Rig::new(supervisor)
            .start(FIRST, Command::new("/no/such", []), vec![])
            .await;
        assert!(
            matches!(started, Err(Error::Start(why)) if why.starts_with("exec /no/such: No such file"))
        );
    });
}

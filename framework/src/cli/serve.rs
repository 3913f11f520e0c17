//! `kubestage serve`: a cluster over HTTPS, for any tool in any language.
//!
//! The cluster is installed on virtual time, from a start in the past, and then keeps pace with the
//! wall clock. The kubeconfig appears once the cluster is ready, and is removed at the end. There
//! is no scenario and no journal.

use std::{
    path::PathBuf,
    time::{Duration, SystemTime},
};

use kubestage_apiserver::{
    ApiServer,
    https::{self, Front},
};
use kubestage_cluster::{ClusterConfig, Release, Topology};
use kubestage_sim::{Clock, Seed, Simulation, outside};

use super::{Done, Refusal};
use crate::{
    input::{Diagnostic, dump::Dump},
    outcome::Exit,
    scenario::Registry,
    system::{Interrupt, complain, kubeconfig, printable, say, warn},
    world::{Capture, World, WorldSpec, live, node_kinds},
};

/// How long the fakes usually need to take a dump over.
const TAKE_OVER: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub(crate) struct Serve {
    /// Where to write the kubeconfig. It appears once the cluster is ready
    #[arg(long, value_name = "FILE")]
    kubeconfig: PathBuf,
    /// The machines: none, sno, compact or standard [default: standard]
    #[arg(long)]
    topology: Option<Topology>,
    /// The OpenShift release [default: the newest]
    #[arg(long)]
    release: Option<Release>,
    /// Plain Kubernetes of this version, in place of OpenShift
    #[arg(long, value_name = "VERSION", value_parser = Release::plain, conflicts_with = "release")]
    kubernetes: Option<Release>,
    /// Start from a must-gather, a folder of `oc adm inspect`, the output of `kubectl get -o yaml`,
    /// or an archive of one
    #[arg(long, value_name = "PATH", conflicts_with_all = ["topology", "release", "kubernetes"])]
    from: Option<PathBuf>,
    /// Install a registered component; may be repeated
    #[arg(long = "component", value_name = "NAME")]
    components: Vec<String>,
    /// Cluster seconds per real second
    #[arg(long, value_name = "N", default_value = "1", value_parser = speed)]
    speed: f64,
    /// Only the API server: no controllers, no nodes, no OpenShift
    #[arg(long, conflicts_with_all = ["topology", "release", "kubernetes", "from", "components", "speed"])]
    api_only: bool,
    /// The port on 127.0.0.1 [default: a free one]
    #[arg(long)]
    port: Option<u16>,
    /// Decides UIDs and generated names [default: a new one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

enum Ending {
    Stopped(Exit),
    /// The install took this long, and so ended in the future. Time cannot go back, so it must be
    /// repeated from earlier.
    Overran(Duration),
}

fn speed(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|speed| (0.0..=1e6).contains(speed))
        .ok_or("expected a number from 0 to 1000000")
}

fn broke(cause: impl std::fmt::Display) -> Refusal {
    Refusal::new(Exit::BackendBroke, cause)
}

impl Serve {
    pub(crate) fn run(&self, registry: &Registry) -> Done {
        let cluster = self.cluster(registry)?;
        kubeconfig::make_way(&self.kubeconfig).map_err(|error| self.cannot_write(&error))?;
        Interrupt::catch();
        let fresh = || {
            SystemTime::UNIX_EPOCH
                .elapsed()
                .map_or(0, |since| since.as_nanos() as u64)
        };
        let seed = Seed::new(self.seed.unwrap_or_else(fresh));
        if self.api_only {
            // Huge pages speed up a run, but would add half to what an idle server holds.
            #[cfg(target_os = "linux")]
            let _ = rustix::thread::disable_transparent_huge_pages(true);
            return outside::handle()
                .block_on(self.offer(&ApiServer::builder().seed(seed).build()));
        }
        // A dump starts only a little in the past, so that a rollout in it does not go on for long
        // before anyone can see it.
        let mut head_start = if cluster.snapshot.is_some() {
            TAKE_OVER
        } else {
            live::head_start(&cluster.release)
        };
        loop {
            let simulation = Simulation::new(seed).starting_at(jiff::Timestamp::now() - head_start);
            let cluster = cluster.clone();
            let ending = simulation.run(|clock| {
                self.install_and_offer(
                    WorldSpec {
                        cluster,
                        seed,
                        ..WorldSpec::default()
                    },
                    clock,
                    head_start,
                )
            });
            match ending? {
                Ending::Stopped(exit) => return Ok(exit),
                Ending::Overran(install) => head_start = install * 2,
            }
        }
    }

    async fn install_and_offer(
        &self,
        spec: WorldSpec,
        clock: Clock,
        head_start: Duration,
    ) -> Result<Ending, Refusal> {
        let _capture = Capture::enter();
        let world = World::start(spec, clock.clone())
            .await
            .map_err(|failure| broke(failure.summary))?;
        tokio::select! {
            biased;
            () = Interrupt::wait() => return Ok(Ending::Stopped(Exit::Passed)),
            ready = world.cluster.ready() => ready.map_err(|cause| broke(format_args!("the cluster did not come up: {cause}")))?,
        }
        if clock.elapsed() > head_start {
            return Ok(Ending::Overran(clock.elapsed()));
        }
        world.refused_objects.iter().for_each(warn);
        clock.catch_up().await;
        let server = world
            .control_plane
            .emulated
            .as_ref()
            .expect("the default backend is the emulator");
        let _node_kinds = node_kinds::serve(server, world.cluster.machines());
        tokio::select! {
            biased;
            done = self.offer(server) => done.map(Ending::Stopped),
            never = live::keep_time(&clock, self.speed) => match never {},
        }
    }

    fn cluster(&self, registry: &Registry) -> Result<ClusterConfig, Diagnostic> {
        let mut cluster = ClusterConfig::default();
        cluster.nodes = self.topology.unwrap_or_default().groups();
        cluster.release = self
            .kubernetes
            .clone()
            .or(self.release.clone())
            .unwrap_or_default();
        if let Some(dump) = self.from.as_deref().map(Dump::load).transpose()? {
            dump.warnings.iter().for_each(warn);
            dump.notes()
                .for_each(|note| complain(&format!("note: {}", printable(&note))));
            cluster.nodes = dump.snapshot.nodes().to_vec();
            cluster.release = dump.snapshot.release().clone();
            cluster.snapshot = Some(dump.snapshot.clone());
        }
        for name in &self.components {
            let component = registry
                .components
                .iter()
                .find(|component| component.name() == name)
                .ok_or_else(|| {
                    Diagnostic::new(format!(
                        "no component named `{name}` is registered in this program"
                    ))
                    .suggest(
                        name,
                        registry.components.iter().map(|component| component.name()),
                    )
                })?;
            cluster.components.push(component.clone());
        }
        Ok(cluster)
    }

    fn cannot_write(&self, error: &std::io::Error) -> Refusal {
        Refusal::from(Diagnostic::new(format!(
            "cannot write {}: {error}",
            self.kubeconfig.display()
        )))
    }

    /// Serves until the process is asked to stop.
    async fn offer(&self, server: &ApiServer) -> Done {
        let token = https::new_secret();
        let port = self.port.unwrap_or(0);
        let front = outside::block_on(Front::bind(server.guarded_service(&token), port));
        let front = front
            .map_err(|error| broke(format_args!("cannot listen on 127.0.0.1:{port}: {error}")))?;
        kubeconfig::write(&self.kubeconfig, &front.url(), front.ca_pem(), &token)
            .map_err(|error| self.cannot_write(&error))?;
        say(format!(
            "Serving {} until Ctrl-C. Its kubeconfig is {}.",
            front.url(),
            self.kubeconfig.display()
        ));
        Interrupt::wait().await;
        kubeconfig::withdraw(&self.kubeconfig, &token).map_err(broke)?;
        Ok(Exit::Passed)
    }
}

//! The command line.
//!
//! Many flags fall back on an environment variable. clap reads those from the process, so [`parse`]
//! is there for a program that is linked into another and has an environment of its own.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use serde_json::Value;

use super::files::Assets;
use crate::release::Switches;
use crate::render::{self, Output, OwnerRef};
use crate::{Host, agent, operator};

/// A node tuning operator, webhook and node agent for OpenShift.
#[derive(Parser)]
#[command(name = "node-tuning", version)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub(super) enum Command {
    #[command(flatten)]
    OnSystem(OnSystem),
    #[command(flatten)]
    OnFiles(OnFiles),
}

// The commands that need only a `System`.
#[derive(Subcommand)]
pub(super) enum OnSystem {
    /// Run the controllers and the validating webhook.
    Operator(OperatorFlags),
    /// Apply one node's TuneD profile, and keep it applied.
    Agent(AgentFlags),
    /// Be the agent in the DaemonSet of OpenShift's own operator.
    #[command(alias = "ocp-tuned")]
    OpenshiftTuned(OpenshiftTunedFlags),
    /// Apply the profile that the agent last saved, without a cluster.
    ApplySaved {
        /// Where the file system of the machine to tune is mounted.
        #[arg(long)]
        root: PathBuf,
    },
}

// The commands that read and write the process's own files.
#[derive(Subcommand)]
pub(super) enum OnFiles {
    /// Turn the PerformanceProfiles among an installer's manifests into the operator's objects.
    Render {
        #[command(flatten)]
        assets: Assets,
        #[command(flatten)]
        flags: RenderFlags,
        /// Where the file system of the machine that --in-place-pool reads is mounted.
        #[arg(long, default_value = "/")]
        root: PathBuf,
    },
    /// Work out a pool's kernel arguments from this machine's CPUs, as a MachineConfig.
    RenderBootcmdMc {
        #[command(flatten)]
        assets: Assets,
        /// The pool.
        #[arg(long, env = "MCP_NAME")]
        mcp_name: String,
        /// Where the file system of the machine to read is mounted.
        #[arg(long, default_value = "/")]
        root: PathBuf,
        /// The release of OpenShift to follow, and to stamp on the MachineConfig.
        #[arg(long, env = "RELEASE_VERSION", default_value = env!("CARGO_PKG_VERSION"))]
        release_version: String,
    },
    /// Print the manifests that install the operator.
    Manifests {
        #[command(flatten)]
        config: operator::Config,
    },
}

// The flags that the operator and the agent share.
#[derive(Args, Default)]
pub(super) struct CommonFlags {
    /// The cluster's kubeconfig. The default is the pod's service account; ~/.kube/config is never
    /// read.
    #[arg(long, env = "KUBECONFIG")]
    pub kubeconfig: Option<PathBuf>,
    /// Where to serve /healthz and /readyz.
    #[arg(long)]
    pub health_address: Option<SocketAddr>,
}

#[derive(Args)]
pub(super) struct OperatorFlags {
    #[command(flatten)]
    pub config: operator::Config,
    #[command(flatten)]
    pub switches: Switches,
    #[command(flatten)]
    pub common: CommonFlags,
    /// Run the controllers only while holding a Lease. The webhook is served either way.
    #[arg(long)]
    pub leader_elect: bool,
    /// This copy's name in the Lease, which no other running copy may have. The default is random.
    #[arg(long, env = "POD_NAME")]
    pub identity: Option<String>,
    /// The folder with the webhook's tls.crt and tls.key. Without it there is no webhook.
    #[arg(long)]
    pub webhook_cert_dir: Option<PathBuf>,
    /// Where to serve the webhook.
    #[arg(long, default_value = "127.0.0.1:4343", requires = "webhook_cert_dir")]
    pub webhook_address: SocketAddr,
}

#[derive(Args)]
pub(super) struct AgentFlags {
    #[command(flatten)]
    pub config: agent::Config,
    #[command(flatten)]
    pub common: CommonFlags,
    /// Where the file system of the machine to tune is mounted.
    #[arg(long, default_value = agent::ROOT)]
    pub root: PathBuf,
    /// The kubeconfig with which to annotate the Node, such as the kubelet's. The default is the
    /// agent's own account.
    #[arg(long)]
    pub node_kubeconfig: Option<PathBuf>,
}

#[derive(Args)]
pub(super) struct OpenshiftTunedFlags {
    #[command(flatten)]
    config: agent::Config,
    /// Run in a pod, which this command always does.
    #[arg(long)]
    in_cluster: bool,
    /// The log level of OpenShift's agent. It has no effect here, where RUST_LOG sets the level.
    #[arg(short = 'v', value_name = "LEVEL")]
    verbosity: Option<u8>,
}

impl From<OpenshiftTunedFlags> for AgentFlags {
    fn from(flags: OpenshiftTunedFlags) -> Self {
        Self {
            config: flags.config,
            common: CommonFlags::default(),
            root: agent::ROOT.into(),
            node_kubeconfig: Some(agent::KUBELET_KUBECONFIG.into()),
        }
    }
}

// What `render` makes of its inputs, wherever they come from.
#[derive(Parser)]
pub(super) struct RenderFlags {
    /// How the objects point back at their profile.
    #[arg(long, env = "OWNER_REF", default_value = "label-name")]
    owner_ref: OwnerRef,
    /// The UID by which `--owner-ref k8s` names a profile, in place of the one in its manifest.
    #[arg(long, value_name = "UID")]
    owner_uid: Option<String>,
    /// The pool that this machine will join. Its kernel arguments are worked out too, as by
    /// render-bootcmd-mc.
    #[arg(long, value_name = "POOL")]
    in_place_pool: Option<String>,
    /// The release of OpenShift to follow. Without one, 4.15.
    #[arg(long, env = "RELEASE_VERSION", default_value = env!("CARGO_PKG_VERSION"))]
    release_version: String,
    #[command(flatten)]
    switches: Switches,
}

impl RenderFlags {
    pub fn render(&self, inputs: &[Value], host: &dyn Host) -> Result<Vec<Output>, render::Error> {
        let mut inputs = Cow::Borrowed(inputs);
        if let Some(uid) = &self.owner_uid {
            let profiles = inputs
                .to_mut()
                .iter_mut()
                .filter(|object| object["kind"] == "PerformanceProfile");
            for metadata in
                profiles.filter_map(|profile| profile.get_mut("metadata")?.as_object_mut())
            {
                metadata.insert("uid".into(), uid.as_str().into());
            }
        }
        let mut outputs = render::render_as(
            self.switches.release(&self.release_version),
            &inputs,
            self.owner_ref,
        )?;
        if let Some(pool) = &self.in_place_pool {
            outputs.extend(render::render_bootcmd_mc(
                &inputs,
                pool,
                host,
                &self.release_version,
            )?);
        }
        Ok(outputs)
    }
}

/// Parses `args`, which lack the program's name, as if `env` were the process's environment.
pub(super) fn parse<P: Parser>(
    args: &[String],
    env: &BTreeMap<String, String>,
) -> Result<P, clap::Error> {
    let command = with_environment(P::command(), env).no_binary_name(true);
    P::from_arg_matches(&command.try_get_matches_from(args)?)
}

/// Cuts each flag off from the process's environment, and gives it its variable in `env` as its
/// default.
fn with_environment(command: clap::Command, env: &BTreeMap<String, String>) -> clap::Command {
    let command = command.mut_args(|arg| {
        let value = arg.get_env().and_then(|name| env.get(name.to_str()?));
        match value {
            Some(value) => arg.env(None).default_value(value.clone()).required(false),
            None => arg.env(None),
        }
    });
    command.mut_subcommands(|subcommand| with_environment(subcommand, env))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<String> {
        line.split_whitespace().map(String::from).collect()
    }

    fn agent(line: &str, node: Option<&str>) -> Result<AgentFlags, clap::Error> {
        let env = node
            .map(|node| ("OCP_NODE_NAME".to_owned(), node.to_owned()))
            .into_iter()
            .collect();
        match parse::<Cli>(&words(line), &env)?.command {
            Command::OnSystem(OnSystem::Agent(flags)) => Ok(flags),
            Command::OnSystem(OnSystem::OpenshiftTuned(flags)) => Ok(flags.into()),
            _ => panic!("{line} is not the agent"),
        }
    }

    #[test]
    fn a_flag_wins_over_its_variable_and_one_of_them_is_needed() {
        assert_eq!(agent("agent", Some("a")).unwrap().config.node_name, "a");
        assert_eq!(
            agent("agent --node-name b", Some("a"))
                .unwrap()
                .config
                .node_name,
            "b"
        );
        assert!(
            agent("agent", None)
                .err()
                .unwrap()
                .to_string()
                .contains("--node-name")
        );
    }

    #[test]
    fn the_processs_own_environment_is_not_read() {
        #[derive(Parser)]
        struct Flags {
            #[arg(long, env = "PATH")]
            path: Option<String>,
        }
        assert!(Flags::parse_from(["test"]).path.is_some());
        assert_eq!(parse::<Flags>(&[], &BTreeMap::new()).unwrap().path, None);
    }

    #[test]
    fn openshifts_command_line_is_the_agent_with_the_kubelets_credentials() {
        let flags = agent("openshift-tuned --in-cluster -v=0", Some("a")).unwrap();
        assert_eq!(flags.root, PathBuf::from("/host"));
        assert_eq!(
            flags.node_kubeconfig,
            Some("/var/lib/kubelet/kubeconfig".into())
        );
    }
}

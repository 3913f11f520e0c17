//! The `container` backend: etcd and Kubernetes' control plane as four containers, started through
//! testcontainers.
//!
//! The first container owns a network namespace, which the others join, so they reach each other on
//! loopback. Only the API server's port is published, and only on this machine's loopback.

use std::collections::HashMap;

use futures::future::BoxFuture;
use kubestage_apiserver::https;
use testcontainers::{
    ContainerAsync, GenericImage, ImageExt,
    bollard::models::PortBinding,
    core::{IntoContainerPort, client::docker_client_instance},
    runners::AsyncRunner,
};
use tower::BoxError;

use super::{
    Owner, Reached, address_facing,
    programs::{self, Setup},
};
use crate::backend::BackendOptions;

const IMAGE: &str = "registry.k8s.io/{program}:v1.34.3";
const ETCD_IMAGE: &str = "registry.k8s.io/etcd:3.6.5-0";
const FOLDER: &str = "/kubestage";
const PORT: u16 = 6443;
/// The containers' own loopback, which nothing else can reach.
const ETCD: [&str; 2] = ["http://127.0.0.1:2379", "http://127.0.0.1:2380"];

/// Removes its containers when dropped, the one that holds the network last.
struct Containers(Vec<(&'static str, ContainerAsync<GenericImage>)>);

impl Drop for Containers {
    fn drop(&mut self) {
        self.0.reverse();
    }
}

pub(super) async fn start(options: &BackendOptions) -> Result<Reached, BoxError> {
    let setup = Setup::new(PORT)?;
    let mut containers = Containers(Vec::new());
    let run = https::new_secret();
    for program in programs::NAMES {
        let image = image_of(program, options);
        let (name, tag) = image
            .rsplit_once(':')
            .filter(|(_, tag)| !tag.contains('/'))
            .unwrap_or((&image, "latest"));
        let mut generic = GenericImage::new(name, tag).with_entrypoint(program);
        let network = containers
            .0
            .first()
            .map(|(_, first)| format!("container:{}", first.id()));
        if network.is_none() {
            generic = generic.with_exposed_port(PORT.tcp());
        }
        let container_name = format!("kubestage-{run:.12}-{program}");
        let mut request = (generic.with_cmd(setup.arguments(program, ETCD, "0.0.0.0")))
            .with_container_name(&container_name)
            .with_working_dir(FOLDER)
            .with_labels([("io.kubestage.program", program)]);
        for (file, text) in setup.files() {
            request = request.with_copy_to(format!("{FOLDER}/{file}"), text.into_bytes());
        }
        // Left to itself, testcontainers would publish on every interface.
        let request = request.with_host_config_modifier(move |host| {
            let binding = PortBinding {
                host_ip: Some("127.0.0.1".into()),
                host_port: None,
            };
            host.publish_all_ports = Some(false);
            host.port_bindings = network
                .is_none()
                .then(|| HashMap::from([(format!("{PORT}/tcp"), Some(vec![binding]))]));
            host.network_mode = Some(network.clone().unwrap_or_else(|| "bridge".into()));
        });
        match request.start().await {
            Ok(container) => containers.0.push((program, container)),
            Err(error) => {
                // testcontainers keeps a container that it has created and could not start.
                if let Ok(docker) = docker_client_instance().await {
                    drop(docker.remove_container(&container_name, None).await);
                }
                return Err(format!("cannot start {program} from {image}: {error}").into());
            }
        }
        if let Some(path) = programs::sign_of_life(program) {
            programs::await_path(&containers.config(&setup).await?, path, || {
                containers.ended()
            })
            .await?;
        }
    }
    let config = containers.config(&setup).await?;
    let webhook_address = Some(address_facing(
        containers.0[0].1.get_bridge_ip_address().await?,
    )?);
    Ok(Reached {
        config,
        webhook_address,
        routes_by_endpoints: true,
        owner: Some(Box::new(containers)),
    })
}

/// The user's image for a program, or else the one that Kubernetes publishes.
fn image_of(program: &str, options: &BackendOptions) -> String {
    let template = match program {
        "etcd" => options
            .etcd_image
            .as_deref()
            .or(options.image.as_deref())
            .unwrap_or(ETCD_IMAGE),
        _ => options.image.as_deref().unwrap_or(IMAGE),
    };
    template.replace("{program}", program)
}
impl Owner for Containers {
    fn ended(&self) -> BoxFuture<'_, Option<String>> {
        Box::pin(self.exit_report())
    }
}

impl Containers {
    /// Docker chooses the port, as only it knows which ones its other containers have.
    async fn config(&self, setup: &Setup) -> Result<kube::Config, BoxError> {
        setup
            .config(self.0[0].1.get_host_port_ipv4(PORT).await?)
            .await
    }

    async fn exit_report(&self) -> Option<String> {
        for (program, container) in &self.0 {
            if container.is_running().await.is_ok_and(|running| !running) {
                let log = container
                    .stderr_to_vec()
                    .await
                    .unwrap_or_else(|error| error.to_string().into());
                return Some(programs::exit_report(program, &log));
            }
        }
        None
    }
}

//! Reads the cluster out of an `install-config.yaml` and an `agent-config.yaml` among the Day-0
//! files.
//!
//! The real installer turns these files into machines and manifests, and so does this. What they
//! say of hardware is too little for a test of tuning, so a scenario may still give `nodes`, which
//! must then agree with them.

mod machines;
mod manifests;
mod spec;

use spec::{AgentConfig, InstallConfig};

use super::Scenario;
use crate::input::{Data, Diagnostic, INSTALL_CONFIG, Manifest, Node};

/// One of the two files, read.
struct Given<T> {
    config: T,
    node: Node,
}

impl Scenario {
    /// Puts the machines and the manifests that the installer's own files describe in the place of
    /// those files.
    pub(super) fn follow_install_config(&mut self) -> Result<(), Diagnostic> {
        let agent = self.take::<AgentConfig>("AgentConfig")?;
        let Some(install) = self.take::<InstallConfig>(INSTALL_CONFIG)? else {
            return agent.map_or(Ok(()), |agent| {
                Err(agent
                    .node
                    .error("an agent config needs its `install-config.yaml`"))
            });
        };
        if !self.release.is_openshift() {
            return Err(install
                .node
                .key_error("apiVersion", "only OpenShift has an install config"));
        }
        self.is_described_by_install_config = true;
        self.nodes = machines::describe(
            &install,
            agent.as_ref(),
            &self.nodes,
            self.root.near("cluster"),
        )?;
        self.ignored_settings.extend(spec::ignored_keys(
            &install.node,
            agent.as_ref().map(|agent| &agent.node),
        ));
        for made in manifests::make(&install) {
            match self.day0.iter_mut().find(|own| is_same(own, &made)) {
                // The user's own file for the same object has the last word.
                Some(own) => {
                    let mut merged = made.object;
                    json_patch::merge(&mut merged, &own.object);
                    own.object = merged;
                }
                None => self.day0.push(made),
            }
        }
        Ok(())
    }

    /// Takes the file of this kind out of the Day-0 manifests.
    fn take<T: serde::de::DeserializeOwned>(
        &mut self,
        kind: &str,
    ) -> Result<Option<Given<T>>, Diagnostic> {
        let is_it =
            |manifest: &mut Manifest| manifest.kind() == kind && manifest.group().is_empty();
        let found: Vec<Manifest> = self.day0.extract_if(.., is_it).collect();
        if let Some(second) = found.get(1) {
            return Err(second
                .written
                .key_error("apiVersion", format!("a cluster has only one {kind}")));
        }
        let Some(manifest) = found.first() else {
            return Ok(None);
        };
        let mut node = Node::clone(&manifest.written);
        drop_nulls(&mut node);
        Ok(Some(Given {
            config: node.read()?,
            node,
        }))
    }
}

fn is_same(one: &Manifest, other: &Manifest) -> bool {
    ["/apiVersion", "/kind", "/metadata/name"]
        .iter()
        .all(|field| one.field(field) == other.field(field))
}

/// To the installer, a key with no value is no key.
fn drop_nulls(node: &mut Node) {
    match &mut node.data {
        Data::Map(pairs) => {
            pairs.retain(|(_, value)| !matches!(value.data, Data::Null));
            pairs.iter_mut().for_each(|(_, value)| drop_nulls(value));
        }
        Data::List(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

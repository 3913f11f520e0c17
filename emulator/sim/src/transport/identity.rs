//! Who a connection speaks as.
//!
//! An identity has two sides. The API server sees a user and groups, which the transport sends as
//! impersonation headers. Faults see an actor, such as `kubelet`, which is the name that a scenario
//! aims them at, and the node that the client runs on.

/// A user of the API, and where it runs. The transport presents it by impersonation, on any
/// backend.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub(super) user: String,
    pub(super) groups: Vec<String>,
    pub(super) actor: String,
    alias: Option<String>,
    pub(super) namespace: String,
    pub(super) node: Option<String>,
    pub(super) spared: bool,
}

impl Identity {
    /// A user with the rights that RBAC gives it and its groups.
    pub fn user(name: impl Into<String>, groups: &[&str]) -> Self {
        let user = name.into();
        let actor = user.rsplit(':').next().unwrap_or_default().to_owned();
        let groups = groups.iter().map(|group| (*group).to_owned()).collect();
        Self {
            user,
            groups,
            actor,
            alias: None,
            namespace: "default".into(),
            node: None,
            spared: false,
        }
    }

    /// A user that may do anything, as the fakes are.
    pub fn admin(name: impl Into<String>) -> Self {
        Self::user(name, &["system:masters"])
    }

    /// The kubelet of a node. It may do anything.
    pub fn node(name: &str) -> Self {
        Self::user(
            format!("system:node:{name}"),
            &["system:nodes", "system:masters"],
        )
        .acting_for("kubelet")
        .on_node(name)
    }

    /// A service account, with only the rights that RBAC gives it.
    pub fn service_account(namespace: &str, name: &str) -> Self {
        Self {
            namespace: namespace.into(),
            ..Self::user(format!("system:serviceaccount:{namespace}:{name}"), &[])
        }
    }

    /// Sets the name that faults aim at, which is also the user agent. By default it is the last
    /// part of the user name.
    #[must_use]
    pub fn acting_for(self, actor: impl Into<String>) -> Self {
        Self {
            actor: actor.into(),
            ..self
        }
    }

    /// Adds a second name that faults on requests may aim at, for one of the several programs of an
    /// actor.
    #[must_use]
    pub fn also_known_as(self, alias: impl Into<String>) -> Self {
        Self {
            alias: Some(alias.into()),
            ..self
        }
    }

    /// The names that faults may aim at: its actor's, and its alias if it has one.
    pub fn fault_names(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.actor.as_str()).chain(self.alias.as_deref())
    }

    /// The same client, as another user.
    #[must_use]
    pub fn as_user(self, name: &str, groups: &[String]) -> Self {
        Self {
            user: name.to_owned(),
            groups: groups.to_vec(),
            ..self
        }
    }

    /// Places the client on a node, so that it is cut off with it.
    #[must_use]
    pub fn on_node(self, node: impl Into<String>) -> Self {
        Self {
            node: Some(node.into()),
            ..self
        }
    }

    /// Keeps every fault away from the client, as a test's own steps need.
    #[must_use]
    pub fn spared(self) -> Self {
        Self {
            spared: true,
            ..self
        }
    }

    /// The user name that the API server sees.
    pub fn name(&self) -> &str {
        &self.user
    }
}

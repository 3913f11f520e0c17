//! Brings a cluster to hold just the objects that it should, and checks that it stays so.
//!
//! It goes in rounds, because the real controllers go on replacing what an owner still asks for.
//! Each round takes an [`Inventory`] and corrects what differs. The work is done when a round finds
//! nothing, and so does another after the slowest controller has had its turn. The check does not
//! rest on what a run says it did, so a run may also be killed.

use std::{fmt, time::Duration};

use futures::StreamExt;
use http::Method;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use tower::BoxError;

use super::inventory::{self, Inventory, content};
use crate::backend::real::{
    Server,
    objects::{self, Id},
};

/// After this, a new cluster is the quicker way.
const PATIENCE: Duration = Duration::from_secs(180);
const BETWEEN_ROUNDS: Duration = Duration::from_millis(500);
/// The node lifecycle controller looks every five seconds, and then writes an event for each node
/// that has gone.
const AT_REST_AFTER: Duration = Duration::from_secs(6);
const WRITES_AT_ONCE: usize = 16;

const ADMISSION: &str = "admissionregistration.k8s.io/v1";
/// The kinds whose leftovers can refuse writes or break lists, once the run that served them has
/// ended. They are deleted first.
const OBSTACLES: [(&str, &str); 5] = [
    (ADMISSION, "mutatingwebhookconfigurations"),
    (ADMISSION, "validatingwebhookconfigurations"),
    (ADMISSION, "validatingadmissionpolicybindings"),
    ("apiregistration.k8s.io/v1", "apiservices"),
    ("apiextensions.k8s.io/v1", "customresourcedefinitions"),
];

/// Deletes the objects that are `unwanted`, and gives what is left.
pub(super) async fn strip(
    server: &Server,
    unwanted: fn(&Id) -> bool,
) -> Result<Inventory, BoxError> {
    converge(server, |found| {
        let extra = found.iter().filter(|(id, _)| unwanted(id));
        extra
            .map(|(id, object)| surplus(id, object, found))
            .collect()
    })
    .await
}

/// Makes the cluster hold what it held `before`, and nothing else.
pub(super) async fn restore(server: &Server, before: &Inventory) -> Result<(), BoxError> {
    timeout(PATIENCE, remove_obstacles(server, before))
        .await
        .map_err(|_| "the API server does not answer")??;
    converge(server, |found| differences(before, found))
        .await
        .map(drop)
}

async fn remove_obstacles(server: &Server, before: &Inventory) -> Result<(), BoxError> {
    for (api_version, plural) in OBSTACLES {
        let found = inventory::list(server, api_version, plural).await?;
        let extra = found.into_iter().filter(|(id, _)| !before.contains_key(id));
        correct_all(
            server,
            &extra
                .map(|(id, object)| Difference::Extra(id, object))
                .collect::<Vec<_>>(),
        )
        .await;
    }
    Ok(())
}

/// Corrects what `compare` finds until it finds nothing, and gives the last inventory.
async fn converge(
    server: &Server,
    compare: impl Fn(&Inventory) -> Vec<Difference>,
) -> Result<Inventory, BoxError> {
    let mut trouble = "the API server does not answer".to_owned();
    let rounds = async {
        let mut was_clean = false;
        loop {
            match inventory::take(server).await {
                Err(error) => {
                    trouble = error.to_string();
                    was_clean = false;
                }
                Ok(found) => {
                    let wrong = compare(&found);
                    if wrong.is_empty() && was_clean {
                        return found;
                    }
                    was_clean = wrong.is_empty();
                    if let Some(first) = wrong.first() {
                        trouble = first.to_string();
                    }
                    correct_all(server, &wrong).await;
                }
            }
            sleep(if was_clean {
                AT_REST_AFTER
            } else {
                BETWEEN_ROUNDS
            })
            .await;
        }
    };
    let ended = timeout(PATIENCE, rounds).await;
    ended.map_err(|_| trouble.into())
}

/// How one object differs from what it should be.
#[derive(Debug, PartialEq)]
enum Difference {
    /// With the object that was found.
    Extra(Id, Value),
    /// A namespace that is being deleted, and has nothing left in it.
    Emptied(Id, Value),
    /// With the object to create.
    Missing(Id, Value),
    /// With the object to put in its place.
    Changed(Id, Value),
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Extra(id, _) | Self::Emptied(id, _) => write!(f, "{id} is still there"),
            Self::Missing(id, _) => write!(f, "{id} is missing"),
            Self::Changed(id, _) => write!(f, "{id} is not as it was"),
        }
    }
}

fn surplus(id: &Id, object: &Value, found: &Inventory) -> Difference {
    let is_terminating = id.plural == "namespaces" && object["status"]["phase"] == "Terminating";
    if is_terminating && found.keys().all(|other| other.namespace != id.name) {
        return Difference::Emptied(id.clone(), object.clone());
    }
    Difference::Extra(id.clone(), object.clone())
}

fn differences(before: &Inventory, found: &Inventory) -> Vec<Difference> {
    let extra = found.iter().filter(|(id, _)| !before.contains_key(id));
    let mut all: Vec<_> = extra
        .map(|(id, object)| surplus(id, object, found))
        .collect();
    for (id, earlier) in before {
        let mut wanted = content(id, earlier);
        match found.get(id) {
            None => all.push(Difference::Missing(id.clone(), wanted)),
            Some(object) if content(id, object) != wanted => {
                wanted["metadata"]["resourceVersion"] =
                    object["metadata"]["resourceVersion"].clone();
                all.push(Difference::Changed(id.clone(), wanted));
            }
            Some(_) => {}
        }
    }
    all
}

async fn correct_all(server: &Server, differences: &[Difference]) {
    let correct_one = async |difference| {
        // The next round finds what has failed.
        if let Err(error) = correct(server, difference).await {
            tracing::debug!(%difference, %error, "a correction failed");
        }
    };
    futures::stream::iter(differences)
        .for_each_concurrent(WRITES_AT_ONCE, correct_one)
        .await;
}

async fn correct(server: &Server, difference: &Difference) -> Result<(), BoxError> {
    match difference {
        Difference::Missing(id, object) => server
            .call(Method::POST, &id.collection(), object)
            .await
            .map(drop),
        Difference::Changed(id, object) => {
            server.call(Method::PUT, &id.path(), object).await.map(drop)
        }
        // The namespace controller would first look for every kind in it, which takes most of a
        // clean-up's time.
        Difference::Emptied(id, namespace) => {
            let mut namespace = namespace.clone();
            namespace["spec"]["finalizers"] = json!([]);
            namespace["metadata"]["finalizers"] = json!([]);
            server
                .call(Method::PUT, &format!("{}/finalize", id.path()), &namespace)
                .await
                .map(drop)
        }
        Difference::Extra(id, object) => {
            // The server could not delete a CRD's objects through a webhook that has ended with its
            // run.
            if id.is_definition() && object["spec"]["conversion"]["strategy"] == "Webhook" {
                let patch = json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}});
                server.call(Method::PATCH, &id.path(), &patch).await?;
            }
            objects::remove(server, id, object).await
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn inventory(objects: &[(&str, &str, Value)]) -> Inventory {
        let id = |plural: &str, name: &str| Id {
            api_version: "v1".into(),
            plural: plural.into(),
            namespace: "default".into(),
            name: name.into(),
        };
        objects
            .iter()
            .map(|(plural, name, object)| (id(plural, name), object.clone()))
            .collect()
    }

    fn told(before: &Inventory, found: &Inventory) -> Vec<String> {
        differences(before, found)
            .iter()
            .map(ToString::to_string)
            .collect()
    }

    #[test]
    fn what_a_run_has_added_removed_or_changed_is_a_difference() {
        let before = inventory(&[
            ("secrets", "gone", json!({})),
            ("configmaps", "edited", json!({"data": {"a": "1"}})),
        ]);
        let found = inventory(&[
            ("pods", "new", json!({})),
            ("configmaps", "edited", json!({"data": {"a": "2"}})),
        ]);
        let expected = [
            "pods/new in default is still there",
            "configmaps/edited in default is not as it was",
            "secrets/gone in default is missing",
        ];
        assert_eq!(told(&before, &found), expected);
    }

    #[test]
    fn a_renewed_lease_and_an_object_made_again_are_no_difference_but_one_that_is_being_deleted_is()
    {
        let moment = |stamp: &str| {
            let lease = json!({"spec": {"renewTime": stamp}});
            let account = json!({"metadata": {"uid": stamp, "resourceVersion": stamp}});
            inventory(&[
                ("leases", "apiserver", lease),
                ("serviceaccounts", "default", account),
            ])
        };
        assert_eq!(told(&moment("1"), &moment("2")), [""; 0]);

        let account =
            |metadata| inventory(&[("serviceaccounts", "default", json!({"metadata": metadata}))]);
        let deleting = account(json!({"deletionTimestamp": "2026-01-01T00:00:00Z"}));
        assert_eq!(
            told(&account(json!({})), &deleting),
            ["serviceaccounts/default in default is not as it was"]
        );
    }
}

//! Fills in the Secrets of type `kubernetes.io/service-account-token`, and deletes those whose
//! account has gone.
//!
//! Few Secrets are tokens, so none is cached. An annotation in the metadata tells which to read
//! from the server.
//!
//! Upstream: `k8s.io/kubernetes/pkg/controller/serviceaccount/tokens_controller.go`.
//!
//! Differences: the real controller signs a token itself, and that token never expires. This one
//! asks the API server for a token that is bound to the Secret and lasts over a century. Either
//! token works until the Secret or the account is deleted.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

use super::Controller;
use crate::context::Context;
use crate::machinery::meta::Meta;
use crate::machinery::{ApiResult, Deletion, Header, Key, Queue, Resource, Sink};
use crate::well_known::{ACCOUNT_NAME, ACCOUNT_UID};

const TYPE: &str = "kubernetes.io/service-account-token";
/// The most that a TokenRequest may ask for.
const LIFETIME_SECONDS: i64 = 1 << 32;

/// Finds the Secrets that name an account.
struct Tokens {
    /// The account of each such Secret. The entry of a deleted Secret stays until the Secret has
    /// been taken out of its account's list.
    accounts: Mutex<BTreeMap<Key, Key>>,
    queue: Queue<Key>,
}

impl Sink for Tokens {
    fn replace(&self, secrets: &[Header<'_>]) {
        for known in self.accounts.lock().keys() {
            self.queue.add(known.clone());
        }
        for secret in secrets {
            self.apply(secret);
        }
    }

    fn apply(&self, secret: &Header<'_>) {
        if let Some(account) = secret.annotation(ACCOUNT_NAME) {
            self.accounts
                .lock()
                .insert(secret.key(), Key::new(secret.metadata.namespace, &account));
            self.queue.add(secret.key());
        }
    }

    fn delete(&self, secret: &Header<'_>) {
        self.apply(secret);
    }
}

pub(super) fn start(context: &Context) {
    let controller = Controller::new(context, "tokens-controller");
    let tokens = Arc::new(Tokens {
        accounts: Mutex::default(),
        queue: controller.queue.clone(),
    });
    controller
        .context
        .informers()
        .feed(Resource::of::<Secret>())
        .attach(tokens.clone());
    let known = tokens.clone();
    controller
        .context
        .informer::<ServiceAccount>()
        .on_delete(move |account| {
            let gone = account.key();
            for (secret, _) in known
                .accounts
                .lock()
                .iter()
                .filter(|(_, account)| **account == gone)
            {
                known.queue.add(secret.clone());
            }
        });
    controller.run(move |controller, key| sync(controller, tokens.clone(), key).boxed());
}

async fn sync(controller: &Controller, tokens: Arc<Tokens>, key: Key) -> ApiResult {
    let Some(account) = tokens.accounts.lock().get(&key).cloned() else {
        return Ok(());
    };
    let account = controller.api.get::<ServiceAccount>(&account).await?;
    let Some(secret) = controller.api.get::<Secret>(&key).await? else {
        if let Some(account) = account {
            forget(controller, account, key.name()).await?;
        }
        tokens.accounts.lock().remove(&key);
        return Ok(());
    };
    if secret.type_.as_deref() != Some(TYPE) {
        tokens.accounts.lock().remove(&key);
        return Ok(());
    }
    let uid = secret.annotation(ACCOUNT_UID).filter(|uid| !uid.is_empty());
    match account.filter(|account| uid.is_none_or(|uid| uid == account.uid_str())) {
        Some(account) => fill(controller, &secret, &account).await,
        None => {
            tracing::debug!(secret = %key, "deleting the token, as its service account has gone");
            controller
                .api
                .delete::<Secret>(&key, Deletion::of(&secret))
                .await
        }
    }
}

/// Takes a deleted token out of its account's list of Secrets.
async fn forget(controller: &Controller, mut account: ServiceAccount, secret: &str) -> ApiResult {
    let listed = account.secrets.get_or_insert_default();
    let before = listed.len();
    listed.retain(|reference| reference.name.as_deref() != Some(secret));
    if listed.len() < before {
        controller.api.update(&account).await?;
    }
    Ok(())
}

async fn fill(controller: &Controller, secret: &Secret, account: &ServiceAccount) -> ApiResult {
    let mut data = secret.data.clone().unwrap_or_default();
    // An empty token or namespace counts as missing.
    data.retain(|key, value| {
        !value.0.is_empty() || !["token", "namespace"].contains(&key.as_str())
    });
    data.insert(
        "ca.crt".to_owned(),
        ByteString(controller.context.root_authority.pem().into()),
    );
    data.entry("namespace".to_owned())
        .or_insert_with(|| ByteString(secret.namespace_str().into()));
    if !data.contains_key("token") {
        data.insert(
            "token".to_owned(),
            ByteString(request_token(controller, secret, account).await?.into()),
        );
    }
    if secret.data.as_ref() == Some(&data) {
        return Ok(());
    }
    tracing::debug!(secret = %secret.key(), account = account.name_str(), "filling in the token");
    let mut filled = Secret {
        data: Some(data),
        ..secret.clone()
    };
    filled
        .metadata
        .annotations
        .get_or_insert_default()
        .insert(ACCOUNT_UID.to_owned(), account.uid_str().to_owned());
    controller.api.update(&filled).await.map(drop)
}

async fn request_token(
    controller: &Controller,
    secret: &Secret,
    account: &ServiceAccount,
) -> ApiResult<String> {
    #[derive(Deserialize)]
    struct Answer {
        status: Status,
    }

    #[derive(Deserialize)]
    struct Status {
        token: String,
    }
    let bound = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "name": secret.name_str(),
        "uid": secret.uid_str()
    });
    let request = json!({
        "apiVersion": "authentication.k8s.io/v1",
        "kind": "TokenRequest",
        "spec": {"expirationSeconds": LIFETIME_SECONDS, "boundObjectRef": bound},
    });
    let answer = controller
        .api
        .post::<ServiceAccount>(&account.key(), "token", &request)
        .await?;
    Ok(answer.parse::<Answer>()?.status.token)
}

//! The kubeconfig of a server that this process runs.
//!
//! It has one cluster, one user and one context, and embeds the certificate authority and the
//! token. It is JSON, which every client reads as YAML.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

/// The name of its one cluster, user and context.
pub const NAME: &str = "kubestage";

/// A kubeconfig for the bearer of `token`. Its extension marks it as generated.
pub fn document(url: &str, ca_pem: &str, token: &str) -> Value {
    let cluster =
        json!({"server": url, "certificate-authority-data": BASE64_STANDARD.encode(ca_pem)});
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": NAME, "cluster": cluster}],
        "users": [{"name": NAME, "user": {"token": token}}],
        "contexts": [{"name": NAME, "context": {"cluster": NAME, "user": NAME}}],
        "current-context": NAME,
        "extensions": [{"name": NAME, "extension": {"generated": true}}],
    })
}

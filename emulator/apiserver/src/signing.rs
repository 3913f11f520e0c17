//! The key that signs service account tokens, and the OpenID Connect documents with which others
//! can verify them.
//!
//! Tokens are JSON Web Tokens signed with ES256. A token can open a real socket, so the key never
//! comes from the seed. It is made when it is first needed.
//!
//! Upstream: `k8s.io/kubernetes/pkg/serviceaccount/jwt.go`, `openidmetadata.go`.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use ring::digest::{SHA256, digest};
use ring::rand::SystemRandom;
use ring::signature::{
    ECDSA_P256_SHA256_FIXED, ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair,
    UnparsedPublicKey,
};
use serde_json::{Value, json};

/// The issuer of service account tokens. It is also the audience of the API itself.
pub(crate) const ISSUER: &str = "https://localhost";
const ALGORITHM: &str = "ES256";
const ENTROPY: &str = "the system has entropy";

pub(crate) struct SigningKey {
    pair: EcdsaKeyPair,
    id: String,
}

impl SigningKey {
    pub(crate) fn generate() -> Self {
        let pair = kubestage_sim::wire::unseeded(|| {
            let random = SystemRandom::new();
            let document = EcdsaKeyPair::generate_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &random)
                .expect(ENTROPY);
            EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, document.as_ref(), &random)
                .expect(ENTROPY)
        });
        Self {
            id: BASE64.encode(digest(&SHA256, pair.public_key().as_ref())),
            pair,
        }
    }

    pub(crate) fn sign(&self, claims: &Value) -> String {
        let header = json!({"alg": ALGORITHM, "kid": self.id});
        let signed = format!(
            "{}.{}",
            BASE64.encode(header.to_string()),
            BASE64.encode(claims.to_string())
        );
        // In a simulation this randomness is seeded. That gives nothing away, as ring hashes the
        // key into the nonce.
        let signature = self
            .pair
            .sign(&SystemRandom::new(), signed.as_bytes())
            .expect(ENTROPY);
        format!("{signed}.{}", BASE64.encode(signature))
    }

    /// The claims of a token, if this key signed it.
    pub(crate) fn verify(&self, token: &str) -> Option<Value> {
        let (signed, signature) = token.rsplit_once('.')?;
        let public = UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, self.pair.public_key());
        public
            .verify(signed.as_bytes(), &BASE64.decode(signature).ok()?)
            .ok()?;
        serde_json::from_slice(&BASE64.decode(signed.split_once('.')?.1).ok()?).ok()
    }

    /// The public key as a JSON Web Key Set.
    pub(crate) fn key_set(&self) -> Value {
        // The first byte says that both coordinates of the point follow.
        let (x, y) = self.pair.public_key().as_ref()[1..].split_at(32);
        json!({"keys": [{
            "use": "sig", "kty": "EC", "kid": self.id, "crv": "P-256", "alg": ALGORITHM,
            "x": BASE64.encode(x), "y": BASE64.encode(y),
        }]})
    }
}

/// The discovery document, for a client that reaches the server at `address`.
pub(crate) fn openid_configuration(address: &str) -> Value {
    json!({
        "issuer": ISSUER,
        "jwks_uri": format!("https://{address}/openid/v1/jwks"),
        "response_types_supported": ["id_token"],
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": [ALGORITHM],
    })
}

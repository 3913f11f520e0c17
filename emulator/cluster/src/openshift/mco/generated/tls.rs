//! What a TLS security profile means for the kubelet.
//!
//! A profile gives a minimum version of TLS and a list of ciphers. Profiles use OpenSSL's names for
//! the ciphers and the kubelet uses IANA's, so ciphers that Go lacks are dropped in the
//! translation.
//!
//! Upstream: `openshift/api/config/v1/types_tlssecurityprofile.go`,
//! `openshift/library-go/pkg/crypto/crypto.go` (`OpenSSLToIANACipherSuites`).

use serde_json::Value;

use crate::Release;
use crate::release::Fact;

/// The ciphers that Go has, by OpenSSL's name and by IANA's, strongest first.
const CIPHERS: [(&str, &str); 21] = [
    ("TLS_AES_128_GCM_SHA256", "TLS_AES_128_GCM_SHA256"),
    ("TLS_AES_256_GCM_SHA384", "TLS_AES_256_GCM_SHA384"),
    (
        "TLS_CHACHA20_POLY1305_SHA256",
        "TLS_CHACHA20_POLY1305_SHA256",
    ),
    (
        "ECDHE-ECDSA-AES128-GCM-SHA256",
        "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
    ),
    (
        "ECDHE-RSA-AES128-GCM-SHA256",
        "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
    ),
    (
        "ECDHE-ECDSA-AES256-GCM-SHA384",
        "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384",
    ),
    (
        "ECDHE-RSA-AES256-GCM-SHA384",
        "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384",
    ),
    (
        "ECDHE-ECDSA-CHACHA20-POLY1305",
        "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256",
    ),
    (
        "ECDHE-RSA-CHACHA20-POLY1305",
        "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256",
    ),
    (
        "ECDHE-ECDSA-AES128-SHA256",
        "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256",
    ),
    (
        "ECDHE-RSA-AES128-SHA256",
        "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256",
    ),
    (
        "ECDHE-ECDSA-AES128-SHA",
        "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA",
    ),
    ("ECDHE-RSA-AES128-SHA", "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA"),
    (
        "ECDHE-ECDSA-AES256-SHA",
        "TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA",
    ),
    ("ECDHE-RSA-AES256-SHA", "TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA"),
    ("AES128-GCM-SHA256", "TLS_RSA_WITH_AES_128_GCM_SHA256"),
    ("AES256-GCM-SHA384", "TLS_RSA_WITH_AES_256_GCM_SHA384"),
    ("AES128-SHA256", "TLS_RSA_WITH_AES_128_CBC_SHA256"),
    ("AES128-SHA", "TLS_RSA_WITH_AES_128_CBC_SHA"),
    ("AES256-SHA", "TLS_RSA_WITH_AES_256_CBC_SHA"),
    ("DES-CBC3-SHA", "TLS_RSA_WITH_3DES_EDE_CBC_SHA"),
];
/// How many of them the profile `Modern` has. They are those of TLS 1.3.
const MODERN_CIPHERS: usize = 3;
const INTERMEDIATE_CIPHERS: usize = 9;

/// The oldest version of TLS that is served, and the ciphers.
pub(in crate::openshift::mco) struct Tls {
    min_version: String,
    ciphers: Vec<&'static str>,
}

impl Default for Tls {
    fn default() -> Self {
        Self::strongest("VersionTLS12", INTERMEDIATE_CIPHERS)
    }
}

impl Tls {
    /// A profile that names no type, or lacks its custom part, is the default one.
    pub fn of_profile(profile: &Value) -> Self {
        let custom = &profile["custom"];
        match profile["type"].as_str() {
            Some("Old") => Self::strongest("VersionTLS10", CIPHERS.len()),
            Some("Modern") => Self::strongest("VersionTLS13", MODERN_CIPHERS),
            Some("Custom") if custom.is_object() => {
                let iana = |name: &Value| {
                    CIPHERS
                        .iter()
                        .find(|(openssl, _)| name == openssl)
                        .map(|(_, iana)| *iana)
                };
                let ciphers = custom["ciphers"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter_map(iana)
                    .collect();
                Self {
                    min_version: custom["minTLSVersion"].as_str().unwrap_or_default().into(),
                    ciphers,
                }
            }
            _ => Self::default(),
        }
    }

    fn strongest(min_version: &str, count: usize) -> Self {
        Self {
            min_version: min_version.into(),
            ciphers: CIPHERS[..count].iter().map(|(_, iana)| *iana).collect(),
        }
    }

    /// Sets them in a KubeletConfiguration.
    pub fn apply(mut self, configuration: &mut Value, release: &Release) {
        if !release.is(Fact::LISTS_TLS_1_3_CIPHERS) {
            self.ciphers.retain(|cipher| {
                CIPHERS[..MODERN_CIPHERS]
                    .iter()
                    .all(|(_, modern)| modern != cipher)
            });
        }
        configuration["tlsMinVersion"] = self.min_version.into();
        configuration["tlsCipherSuites"] = self.ciphers.into();
    }
}

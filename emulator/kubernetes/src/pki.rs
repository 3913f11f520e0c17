//! The certificate authorities of a cluster.
//!
//! Certificates end up in Secrets and ConfigMaps, and so in the trace, which must replay. So each
//! key is derived from the run's seed and from what it is for, and signatures are Ed25519, which
//! needs no randomness. Anyone who knows the seed knows the keys: they are for the emulated
//! network, and never for a socket of this machine.
//!
//! Every certificate is valid from 1975 to 4096, since a cluster's date may be a fixed one or
//! today's.

use std::net::IpAddr;

use kubestage_sim::Seed;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose, SanType,
};

/// The year on whose first day every certificate expires.
pub const EXPIRY_YEAR: i32 = 4096;
const START_YEAR: i32 = 1975;

/// The DER that comes before an Ed25519 key's 32 bytes in PKCS#8 version 1 (RFC 8410). rcgen writes
/// version 2 by itself, which OpenSSL does not read.
const PKCS8_PREFIX: [u8; 16] = [
    0x30, 0x2e, 0x02, 0x01, 0x00, 0x30, 0x05, 0x06, 0x03, 0x2b, 0x65, 0x70, 0x04, 0x22, 0x04, 0x20,
];

/// A self-signed authority that issues servers' certificates.
pub struct Authority {
    name: &'static str,
    seed: Seed,
    issuer: CertifiedIssuer<'static, KeyPair>,
    pem: String,
}

/// A server's certificate and private key, both PEM.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Issued {
    pub certificate: String,
    pub key: String,
}

impl Authority {
    pub fn new(seed: Seed, name: &'static str) -> Self {
        let seed = seed.derive(name);
        let mut params = parameters(name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![
            KeyUsagePurpose::DigitalSignature,
            KeyUsagePurpose::KeyCertSign,
        ];
        let issuer =
            CertifiedIssuer::self_signed(params, key(seed)).expect("these parameters are valid");
        Self {
            name,
            seed,
            pem: issuer.pem(),
            issuer,
        }
    }

    /// The common name in its certificate.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Its own certificate, which is what clients must trust.
    pub fn pem(&self) -> &str {
        &self.pem
    }

    /// A certificate for DNS names and IP addresses. The same names always get the same one.
    /// A name that is not ASCII, which no client can ask for, is left out.
    pub fn issue(&self, names: &[String]) -> Issued {
        self.renew(names, 0)
    }

    /// Like [`Authority::issue`], but each count of earlier `renewals` gives another key and serial
    /// number.
    pub fn renew(&self, names: &[String], renewals: u32) -> Issued {
        let key = key(self
            .seed
            .derive(names.join(","))
            .derive(renewals.to_le_bytes()));
        let mut params = parameters(names.first().map_or("server", String::as_str));
        params.subject_alt_names = names
            .iter()
            .filter_map(|name| alternative_name(name))
            .collect();
        // Strict verifiers want both key identifiers, and rcgen writes the subject's only with
        // this.
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let certificate = params
            .signed_by(&key, &self.issuer)
            .expect("these parameters are valid");
        Issued {
            certificate: certificate.pem(),
            key: key.serialize_pem(),
        }
    }
}

/// The serial number is left to rcgen, which takes a hash of the public key.
fn parameters(common_name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.not_before = rcgen::date_time_ymd(START_YEAR, 1, 1);
    params.not_after = rcgen::date_time_ymd(EXPIRY_YEAR, 1, 1);
    params.distinguished_name = DistinguishedName::new();
    params
        .distinguished_name
        .push(DnType::CommonName, common_name);
    params
}

fn alternative_name(name: &str) -> Option<SanType> {
    match name.parse::<IpAddr>() {
        Ok(address) => Some(SanType::IpAddress(address)),
        Err(_) => name.try_into().ok().map(SanType::DnsName),
    }
}

fn key(seed: Seed) -> KeyPair {
    let secret = ring::digest::digest(&ring::digest::SHA256, &seed.value().to_le_bytes());
    let der = [PKCS8_PREFIX.as_slice(), secret.as_ref()].concat();
    KeyPair::try_from(der).expect("any 32 bytes are an Ed25519 key")
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::time::Duration;

    use rustls::client::WebPkiServerVerifier;
    use rustls::client::danger::ServerCertVerifier;
    use rustls::pki_types::pem::PemObject;
    use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};

    use super::*;

    fn names() -> [String; 3] {
        ["hook.shop.svc", "*.hook.shop.svc", "10.0.0.1"].map(String::from)
    }

    fn der(pem: &str) -> CertificateDer<'static> {
        CertificateDer::from_pem_slice(pem.as_bytes()).unwrap()
    }

    #[allow(deprecated, reason = "no key is exchanged here")]
    fn provider() -> Arc<rustls::crypto::CryptoProvider> {
        Arc::new(rustls::crypto::ring::default_provider())
    }

    fn verifies(trusted: &Authority, issued: &Issued, name: &str) -> bool {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(der(trusted.pem())).unwrap();
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider())
            .build()
            .unwrap();
        let in_2025 = UnixTime::since_unix_epoch(Duration::from_secs(1_750_000_000));
        let name = ServerName::try_from(name).unwrap();
        verifier
            .verify_server_cert(&der(&issued.certificate), &[], &name, &[], in_2025)
            .is_ok()
    }

    #[test]
    fn a_certificate_holds_for_its_names_under_its_authority_only() {
        let service = Authority::new(Seed::new(1), "service");
        let root = Authority::new(Seed::new(1), "root");
        let issued = service.issue(&names());
        for name in ["hook.shop.svc", "pod-0.hook.shop.svc", "10.0.0.1"] {
            assert!(verifies(&service, &issued, name), "{name}");
        }
        assert!(!verifies(&service, &issued, "other.shop.svc"));
        assert!(!verifies(&root, &issued, "hook.shop.svc"));

        let key = PrivateKeyDer::from_pem_slice(issued.key.as_bytes()).unwrap();
        let pair =
            rustls::sign::CertifiedKey::from_der(vec![der(&issued.certificate)], key, &provider());
        pair.unwrap().keys_match().unwrap();
    }

    #[test]
    fn the_seed_decides_every_byte_and_a_renewal_has_a_new_key() {
        let issue =
            |seed, renewals| Authority::new(Seed::new(seed), "root").renew(&names(), renewals);
        assert_eq!(issue(1, 0), issue(1, 0));
        assert_ne!(issue(1, 0).key, issue(2, 0).key);
        assert_ne!(issue(1, 0).key, issue(1, 1).key);
    }
}

//! Which servers a client trusts when it sends a request over TLS.
//!
//! The sender attaches a [`Trust`] to its request, such as a webhook's `caBundle`. The real callers
//! are Go programs, so the verifier accepts what Go accepts, and a failure is worded as Go words
//! it.

use std::sync::Arc;

use bytes::Bytes;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};

/// An extension of a request: which servers to trust if it goes over TLS.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Trust {
    /// Any server, as the kubelet's probes do. This is the default: only emulated addresses are
    /// reached without a bundle.
    Anyone,
    /// A server with the URI's host in a certificate from one of these authorities, in PEM.
    Bundle(Bytes),
}

impl Trust {
    pub(super) fn client_config(&self) -> Result<ClientConfig, Error> {
        let trusted = match self {
            Self::Anyone => None,
            Self::Bundle(bundle) => {
                Some(CertificateDer::pem_slice_iter(bundle).flatten().collect())
            }
        };
        let provider = super::provider();
        let verifier = Arc::new(Verifier {
            trusted,
            algorithms: provider.signature_verification_algorithms,
        });
        let config =
            ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        Ok(config
            .dangerous()
            .with_custom_certificate_verifier(verifier)
            .with_no_client_auth())
    }
}

/// A failed handshake in Go's words, which are the ones that people search for.
pub(super) fn explain(error: std::io::Error) -> String {
    let cause = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(Error::InvalidCertificate(
            CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
        )) => "certificate is not valid for this host",
        Some(Error::InvalidCertificate(
            CertificateError::Expired | CertificateError::ExpiredContext { .. },
        )) => "certificate has expired or is not yet valid",
        Some(Error::InvalidCertificate(_)) => "certificate signed by unknown authority",
        _ => return format!("tls: {error}"),
    };
    format!("tls: failed to verify certificate: x509: {cause}")
}

/// Verifies as Go does, which unlike webpki lets a server present the very certificate that is
/// trusted.
#[derive(Debug)]
struct Verifier {
    /// `None` if any certificate will do.
    trusted: Option<Vec<CertificateDer<'static>>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(trusted) = &self.trusted else {
            return Ok(ServerCertVerified::assertion());
        };
        let parsed = ParsedCertificate::try_from(certificate)?;
        if !trusted.iter().any(|trusted| trusted[..] == certificate[..]) {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(trusted.iter().cloned());
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
        }
        verify_server_name(&parsed, name).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        signer: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, signer, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        signer: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, signer, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

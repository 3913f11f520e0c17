//! Reads the certificates, keys and signing requests that objects carry as PEM.
//!
//! The errors have the words of Go's `crypto/x509` and `crypto/tls`, except for the details of
//! broken DER.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/certificates/helpers.go`,
//! `k8s.io/kubernetes/pkg/apis/certificates/validation/validation.go`.
//!
//! Differences: The key of a TLS Secret is not parsed, and a certificate request's signature is
//! accepted if `ring` lacks its algorithm.

use pem::Pem;
use ring::signature::{self, UnparsedPublicKey, VerificationAlgorithm};
use x509_cert::Certificate;
use x509_cert::der::oid::db::{rfc4519, rfc5912, rfc8410};
use x509_cert::der::{self, Decode, Encode};
use x509_cert::request::CertReq;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error("PEM block type must be CERTIFICATE REQUEST")]
    NoRequest,
    #[error("asn1: structure error: {0}")]
    Der(#[from] der::Error),
    #[error("x509: malformed certificate")]
    Certificate,
    #[error("x509: ECDSA verification failure")]
    EcdsaSignature,
    #[error("crypto/rsa: verification error")]
    RsaSignature,
    #[error("x509: Ed25519 verification failure")]
    Ed25519Signature,
    #[error("must contain at least one CERTIFICATE PEM block")]
    EmptyChain,
    #[error("only CERTIFICATE PEM blocks are allowed, found {0:?}")]
    StrayBlock(String),
    #[error("no PEM block headers are permitted")]
    Headers,
    #[error("tls: failed to find any PEM data in {0} input")]
    NoPem(&'static str),
    #[error(
        "tls: failed to find certificate PEM data in certificate input, but did find a private key; PEM inputs may have been switched"
    )]
    KeyForCertificate,
    #[error("tls: found a certificate rather than a key in the PEM for the private key")]
    CertificateForKey,
    #[error(
        "tls: failed to find \"CERTIFICATE\" PEM block in certificate input after skipping PEM blocks of the following types: [{0}]"
    )]
    NoCertificate(String),
    #[error(
        "tls: failed to find PEM block with type ending in \"PRIVATE KEY\" in key input after skipping PEM blocks of the following types: [{0}]"
    )]
    NoKey(String),
}

/// The PEM blocks in `text`. Malformed PEM counts as having none, and each caller has its own error
/// for that.
fn blocks(text: &[u8]) -> Vec<Pem> {
    pem::parse_many(text).unwrap_or_default()
}

fn parse_request(text: &[u8]) -> Result<CertReq, Problem> {
    match blocks(text).first() {
        Some(block) if block.tag() == "CERTIFICATE REQUEST" => {
            Ok(CertReq::from_der(block.contents())?)
        }
        _ => Err(Problem::NoRequest),
    }
}

/// The organizations in the subject of a signing request, which become the groups of whoever holds
/// the certificate.
pub(crate) fn subject_organizations(text: &[u8]) -> Option<Vec<String>> {
    let subject = parse_request(text).ok()?.info.subject;
    let organizations = subject
        .iter()
        .filter(|attribute| attribute.oid == rfc4519::ORGANIZATION_NAME);
    Some(
        organizations
            .map(|attribute| String::from_utf8_lossy(attribute.value.value()).into_owned())
            .collect(),
    )
}

/// A request must be signed with the key that it is for. A signature that ring cannot check is
/// taken on trust.
pub(crate) fn check_request(text: &[u8]) -> Result<(), Problem> {
    let request = parse_request(text)?;
    let key = request.info.public_key.subject_public_key.raw_bytes();
    // The length of a point tells its curve, and ring refuses RSA keys under 2048 bits.
    let (algorithm, failure): (&dyn VerificationAlgorithm, _) =
        match (request.algorithm.oid, key.len()) {
            (rfc5912::ECDSA_WITH_SHA_256, 65) => {
                (&signature::ECDSA_P256_SHA256_ASN1, Problem::EcdsaSignature)
            }
            (rfc5912::ECDSA_WITH_SHA_384, 65) => {
                (&signature::ECDSA_P256_SHA384_ASN1, Problem::EcdsaSignature)
            }
            (rfc5912::ECDSA_WITH_SHA_256, 97) => {
                (&signature::ECDSA_P384_SHA256_ASN1, Problem::EcdsaSignature)
            }
            (rfc5912::ECDSA_WITH_SHA_384, 97) => {
                (&signature::ECDSA_P384_SHA384_ASN1, Problem::EcdsaSignature)
            }
            (rfc5912::SHA_256_WITH_RSA_ENCRYPTION, 257..=1040) => (
                &signature::RSA_PKCS1_2048_8192_SHA256,
                Problem::RsaSignature,
            ),
            (rfc5912::SHA_384_WITH_RSA_ENCRYPTION, 257..=1040) => (
                &signature::RSA_PKCS1_2048_8192_SHA384,
                Problem::RsaSignature,
            ),
            (rfc5912::SHA_512_WITH_RSA_ENCRYPTION, 257..=1040) => (
                &signature::RSA_PKCS1_2048_8192_SHA512,
                Problem::RsaSignature,
            ),
            (rfc8410::ID_ED_25519, _) => (&signature::ED25519, Problem::Ed25519Signature),
            _ => return Ok(()),
        };
    let signed = request.info.to_der()?;
    UnparsedPublicKey::new(algorithm, key)
        .verify(&signed, request.signature.raw_bytes())
        .map_err(|_| failure)
}

/// An issued certificate, with any intermediates.
pub(crate) fn check_chain(text: &[u8]) -> Result<(), Problem> {
    let blocks = blocks(text);
    for block in &blocks {
        if block.tag() != "CERTIFICATE" {
            return Err(Problem::StrayBlock(block.tag().to_owned()));
        } else if block.headers().iter().next().is_some() {
            return Err(Problem::Headers);
        }
        check_certificate(block)?;
    }
    if blocks.is_empty() {
        Err(Problem::EmptyChain)
    } else {
        Ok(())
    }
}

/// How many of the PEM blocks in `text` are certificates, or `None` if it has no blocks.
pub(crate) fn count_readable(text: &[u8]) -> Option<usize> {
    let blocks = blocks(text);
    (!blocks.is_empty()).then(|| {
        blocks
            .iter()
            .filter(|block| check_certificate(block).is_ok())
            .count()
    })
}

fn check_certificate(block: &Pem) -> Result<(), Problem> {
    Certificate::from_der(block.contents())
        .map(drop)
        .map_err(|_| Problem::Certificate)
}

/// The two parts of a TLS Secret. The key is not read, so one that is broken or of another
/// certificate passes.
pub(crate) fn check_key_pair(certificates: &[u8], key: &[u8]) -> Result<(), Problem> {
    let is_key = |block: &Pem| block.tag().ends_with("PRIVATE KEY");
    let tags = |blocks: &[Pem]| blocks.iter().map(Pem::tag).collect::<Vec<_>>().join(" ");
    let certificates = blocks(certificates);
    let Some(leaf) = certificates
        .iter()
        .find(|block| block.tag() == "CERTIFICATE")
    else {
        return Err(match &certificates[..] {
            [] => Problem::NoPem("certificate"),
            [only] if is_key(only) => Problem::KeyForCertificate,
            others => Problem::NoCertificate(tags(others)),
        });
    };
    match &blocks(key)[..] {
        keys if keys.iter().any(is_key) => check_certificate(leaf),
        [] => Err(Problem::NoPem("key")),
        [only] if only.tag() == "CERTIFICATE" => Err(Problem::CertificateForKey),
        others => Err(Problem::NoKey(tags(others))),
    }
}

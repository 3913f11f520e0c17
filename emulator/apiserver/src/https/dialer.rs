//! An HTTPS client for loopback addresses.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use http::{Request, Response, Uri, header};
use hyper_util::rt::TokioIo;
use kubestage_sim::{Body, HttpService};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio::net::TcpStream;
use tower::{BoxError, ServiceExt};

use crate::webhook::WebhookCall;

/// Delivers a call to a webhook whose URL is on loopback. Anything else is refused and never dialled.
pub async fn dial(call: WebhookCall) -> Result<Response<Body>, BoxError> {
    if let Some(endpoint) = call.endpoint {
        return Err(format!(
            "dial tcp {endpoint}: kubestage does not dial pod addresses; give the webhook a loopback url"
        )
        .into());
    }
    connect(&call.url, &call.ca_bundle)?.oneshot(call.request()).await
}

/// A client of the loopback server at `url`, which trusts `ca_bundle`. Each request has a connection of its own.
pub fn connect(url: &Uri, ca_bundle: &[u8]) -> Result<HttpService, BoxError> {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    let ip = if host == "localhost" { Some(Ipv4Addr::LOCALHOST.into()) } else { host.parse().ok() };
    let ip: IpAddr = ip
        .filter(IpAddr::is_loopback)
        .ok_or_else(|| format!("dial tcp {host}: kubestage dials only loopback addresses"))?;
    let address = std::net::SocketAddr::new(ip, url.port_u16().unwrap_or(443));
    let provider = super::provider();
    let trusted = CertificateDer::pem_slice_iter(ca_bundle).flatten().collect();
    let verifier = Arc::new(Bundle { trusted, algorithms: provider.signature_verification_algorithms });
    let config = rustls::ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let connector = tokio_rustls::TlsConnector::from(Arc::new(
        config.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth(),
    ));
    let name = ServerName::try_from(host.to_owned())?;
    Ok(HttpService::new(tower::service_fn(move |mut request: Request<Body>| {
        let (connector, name) = (connector.clone(), name.clone());
        async move {
            let stream = TcpStream::connect(address)
                .await
                .map_err(|error| format!("dial tcp {address}: connect: {}", error.kind()))?;
            stream.set_nodelay(true)?;
            let stream = connector.connect(name, stream).await.map_err(explain)?;
            let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
            tokio::spawn(connection);
            *request.uri_mut() = request.uri().path_and_query().map_or("/", |path| path.as_str()).parse()?;
            request.headers_mut().insert(header::HOST, address.to_string().parse()?);
            Ok(sender.send_request(request).await?.map(Body::new))
        }
    })))
}

/// A failed handshake in Go's words, which are the ones that people search for.
fn explain(error: std::io::Error) -> String {
    let cause = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(Error::InvalidCertificate(
            CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
        )) => "certificate is not valid for this host",
        Some(Error::InvalidCertificate(CertificateError::Expired | CertificateError::ExpiredContext { .. })) => {
            "certificate has expired or is not yet valid"
        }
        Some(Error::InvalidCertificate(_)) => "certificate signed by unknown authority",
        _ => return format!("tls: {error}"),
    };
    format!("tls: failed to verify certificate: x509: {cause}")
}

/// Verifies as Go does, which unlike webpki lets a server present the very certificate that is trusted.
#[derive(Debug)]
struct Bundle {
    trusted: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Bundle {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(certificate)?;
        if !self.trusted.iter().any(|trusted| trusted[..] == certificate[..]) {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(self.trusted.iter().cloned());
            verify_server_cert_signed_by_trust_anchor(&parsed, &roots, intermediates, now, self.algorithms.all)?;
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

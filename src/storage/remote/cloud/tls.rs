//! Decides which certificates of a server are trusted, and says why a certificate is not.

use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, InvalidMessage, RootCertStore, SignatureScheme,
};

use crate::base::diagnostic::Diagnostic;
use crate::storage::remote::profile::{unset, variable};

/// The encoded object identifier of a subject's common name (CN).
const COMMON_NAME: &[u8] = &[0x06, 0x03, 0x55, 0x04, 0x03];

/// The trusted certificates.
#[derive(Debug)]
struct Trusted {
    certificates: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
}

impl Trusted {
    fn new(certificates: Vec<CertificateDer<'static>>) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().cloned());
        Self { certificates, roots }
    }
}

#[derive(Debug)]
struct Verifier {
    /// The system's certificates take a while to read, so they are read at the first handshake. Without this field,
    /// every certificate is accepted.
    trusted: Option<OnceLock<Trusted>>,
    algorithms: WebPkiSupportedAlgorithms,
}

/// Returns settings that verify certificates. `bundle` names a file of certificates to trust in place of the system's.
pub fn verified(bundle: Option<String>, uses_https: bool) -> Result<ClientConfig, Diagnostic> {
    let trusted = match bundle {
        Some(path) => OnceLock::from(Trusted::new(read_bundle(&path)?)),
        None => {
            // The system's certificates include this file, but a mistake in it would not be reported.
            variable(&["SSL_CERT_FILE"]).filter(|_| uses_https).map(|path| read_bundle(&path)).transpose()?;
            OnceLock::new()
        }
    };
    Ok(config(Some(trusted)))
}

/// Returns settings that accept any certificate.
pub fn unverified() -> ClientConfig {
    config(None)
}

fn read_bundle(path: &str) -> Result<Vec<CertificateDer<'static>>, Diagnostic> {
    let help = "`SSL_CERT_FILE`, `AWS_CA_BUNDLE` and a profile's `ca_bundle` name a file of certificates in PEM form";
    let text = std::fs::read(path).map_err(|error| unset(format!("cannot read {path}: {error}"), help))?;
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(&text).flatten().collect();
    if certificates.is_empty() {
        return Err(unset(format!("{path} holds no certificate"), help));
    }
    Ok(certificates)
}

fn config(trusted: Option<OnceLock<Trusted>>) -> ClientConfig {
    let provider = aws_lc_rs::default_provider();
    let verifier = Verifier { trusted, algorithms: provider.signature_verification_algorithms };
    let mut config = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .expect("the default provider supports the default versions")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".into()];
    config
}

fn webpki_error(error: &CertificateError) -> Option<&webpki::Error> {
    if let CertificateError::Other(other) = error { other.0.downcast_ref() } else { None }
}

/// Whether no trusted authority has signed the certificate as a server's. webpki gives these errors only after it has
/// checked the certificate's dates.
fn lacks_authority(error: &CertificateError) -> bool {
    matches!(error, CertificateError::UnknownIssuer)
        || matches!(webpki_error(error), Some(webpki::Error::CaUsedAsEndEntity))
}

/// Whether the certificate's common name is `server`, or a wildcard that covers `server`.
fn has_common_name(certificate: &CertificateDer, server: &ServerName) -> bool {
    let matches = || {
        let parsed = webpki::EndEntityCert::try_from(certificate).ok()?;
        let start = memchr::memmem::rfind(parsed.subject(), COMMON_NAME)? + COMMON_NAME.len();
        let [_tag, len, rest @ ..] = &parsed.subject()[start..] else { return None };
        let name = str::from_utf8(rest.get(..usize::from(*len))?).ok()?;
        let host = server.to_str();
        Some(match (name.strip_prefix("*."), server) {
            (Some(domain), ServerName::DnsName(_)) => host.split_once('.')?.1.eq_ignore_ascii_case(domain),
            _ => host.eq_ignore_ascii_case(name),
        })
    };
    matches() == Some(true)
}

impl ServerCertVerifier for Verifier {
    /// Unlike rustls by itself, and like curl, this accepts a server's certificate that is itself among the trusted
    /// certificates. `openssl req -x509` marks such a certificate as an authority's, and may give it only a common name.
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        server: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(trusted) = &self.trusted else { return Ok(ServerCertVerified::assertion()) };
        let trusted = trusted.get_or_init(|| Trusted::new(rustls_native_certs::load_native_certs().certs));
        let is_listed = trusted.certificates.iter().any(|known| known.as_ref() == certificate.as_ref());
        let parsed = ParsedCertificate::try_from(certificate)?;
        match verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &trusted.roots,
            intermediates,
            now,
            self.algorithms.all,
        ) {
            Err(Error::InvalidCertificate(error)) if is_listed && lacks_authority(&error) => {}
            checked => checked?,
        }
        match verify_server_name(&parsed, server) {
            Err(Error::InvalidCertificate(CertificateError::NotValidForNameContext { presented, .. }))
                if is_listed && presented.is_empty() && has_common_name(certificate, server) => {}
            checked => checked?,
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.trusted {
            Some(_) => verify_tls12_signature(message, certificate, signature, &self.algorithms),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.trusted {
            Some(_) => verify_tls13_signature(message, certificate, signature, &self.algorithms),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// Names the cause and the remedy of a TLS error that a retry cannot mend.
pub fn explain(error: &Error) -> Option<String> {
    let error = match error {
        Error::InvalidCertificate(error) => error,
        Error::InvalidMessage(InvalidMessage::InvalidContentType) => {
            return Some("the server does not speak TLS on this port; start the endpoint with `http://`".into());
        }
        _ => return None,
    };
    let date = |time: &UnixTime| jiff::Timestamp::from_second(time.as_secs() as i64).unwrap_or_default();
    let problem = match error {
        _ if lacks_authority(error) => {
            "is self-signed, or comes from an authority that is not trusted; name a file with \
                                        that certificate, or its authority's, in `SSL_CERT_FILE` (for S3, \
                                        `AWS_CA_BUNDLE` takes priority)"
                .into()
        }
        CertificateError::BadSignature => {
            "does not match the trusted certificate of the same name; fetch the server's \
                                           current certificate for `SSL_CERT_FILE` or `AWS_CA_BUNDLE`"
                .into()
        }
        CertificateError::ExpiredContext { not_after, .. } => {
            format!("expired at {}; renew it, and check this machine's clock", date(not_after))
        }
        CertificateError::NotValidYetContext { not_before, .. } => {
            format!("is not valid before {}; check this machine's clock", date(not_before))
        }
        CertificateError::NotValidForNameContext { expected, presented } => {
            // webpki writes each name as `DnsName("host")` or `IpAddress(10.0.0.1)`.
            let names = presented.iter().filter_map(|name| Some(name.split_once('(')?.1.trim_matches(['"', ')'])));
            let names: Vec<_> = names.collect();
            let host = expected.to_str();
            if names.is_empty() {
                format!("is not for {host}; give it a subjectAltName with that name")
            } else {
                format!("is for {}, and not for {host}; use a name that it has as the endpoint", names.join(", "))
            }
        }
        _ if matches!(webpki_error(error), Some(webpki::Error::UnsupportedCertVersion)) => {
            "is of X.509 version 1; issue it again with a subjectAltName".into()
        }
        _ => format!("cannot be verified ({error}); issue it again as a server certificate"),
    };
    Some(format!("the server's certificate {problem}. To skip the check, give the storage `verify_tls = false`"))
}

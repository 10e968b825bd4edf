//! Certificates: the local CA that clients trust, and the roots that we trust upstream.

mod authority;

use std::path::Path;
use std::sync::{Arc, OnceLock};

use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{CertificateError, ClientConfig, RootCertStore};
use rustls_platform_verifier::Verifier;
use tokio_rustls::TlsConnector;

use crate::config::{ConfigError, read_text};
pub use authority::Authority;

const HTTP_1_1: &[u8] = b"http/1.1";

fn crypto() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

/// The system's roots plus any of the user's. Verification cannot be turned off.
#[derive(Default)]
pub struct Trust {
    extra_roots: Vec<CertificateDer<'static>>,
    /// Built on first use, since reading the system's roots would double the start-up time.
    connector: OnceLock<TlsConnector>,
}

impl Trust {
    pub fn with_roots_from(file: &Path) -> Result<Self, ConfigError> {
        let text = read_text(file, 16 << 20)?;
        let roots: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(text.as_bytes()).collect();
        let extra_roots = roots.ok().filter(|roots| !roots.is_empty()).ok_or_else(|| {
            let file = file.display();
            ConfigError(format!("{file} holds no PEM certificate (-----BEGIN CERTIFICATE-----)"))
        })?;
        // The verifier would refuse it only at the first connection, and then refuse them all.
        let is_damaged = |root: &CertificateDer| RootCertStore::empty().add(root.clone()).is_err();
        if let Some(index) = extra_roots.iter().position(is_damaged) {
            let (file, number) = (file.display(), index + 1);
            return Err(ConfigError(format!(
                "{file}: certificate {number} is damaged; export it again"
            )));
        }
        Ok(Self { extra_roots, ..Self::default() })
    }

    pub fn connector(&self) -> Result<TlsConnector, rustls::Error> {
        if let Some(connector) = self.connector.get() {
            return Ok(connector.clone());
        }
        // A failure is not kept: it may only mean that no file could be opened just then.
        let verifier = Verifier::new_with_extra_roots(self.extra_roots.clone(), crypto())?;
        let mut config = ClientConfig::builder_with_provider(crypto())
            .with_safe_default_protocol_versions()?
            .dangerous() // Only rustls's name for any verifier but its own.
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth();
        config.alpn_protocols = vec![HTTP_1_1.into()];
        Ok(self.connector.get_or_init(|| Arc::new(config).into()).clone())
    }
}

/// What to do about an upstream's certificate that was not accepted.
pub fn certificate_advice(flaw: &CertificateError) -> &'static str {
    use CertificateError as Flaw;
    match flaw {
        Flaw::Expired
        | Flaw::ExpiredContext { .. }
        | Flaw::NotValidYet
        | Flaw::NotValidYetContext { .. } => "Renew it, or check this machine's clock",
        Flaw::NotValidForName | Flaw::NotValidForNameContext { .. } => {
            "Call the server by a name that its certificate has as a subjectAltName"
        }
        // rustls has no variant of its own for this.
        Flaw::Other(other) if other.to_string().contains("CaUsedAsEndEntity") => {
            "A server may not present a CA's certificate: make it again with basicConstraints=CA:FALSE"
        }
        _ => "If a private CA signed it, pass that with --upstream-ca FILE",
    }
}

//! The local certificate authority.
//!
//! Its certificates carry every extension that strict X.509 checks ask for (Python 3.13 applies
//! them): key identifiers, key usages, critical basic constraints, and a name beside the SAN.

use std::collections::HashMap;
use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use parking_lot::Mutex;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, SerialNumber,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use time::{Duration, OffsetDateTime};

use super::{HTTP_1_1, crypto};
use crate::platform::{Readers, set_readers};
use crate::traffic::text::clip;

const CERTIFICATE_FILE: &str = "ca.pem";
/// The key and then its certificate: one file, so that two first runs cannot mix theirs up.
const KEY_FILE: &str = "ca-key.pem";
const CERTIFICATE_START: &str = "-----BEGIN CERTIFICATE-----";
const MOST_CACHED_HOSTS: usize = 1_024;
const CA_LASTS: Duration = Duration::days(3_650);
/// Short enough for the strictest platform limit on a server certificate's life.
const LEAF_LASTS: Duration = Duration::days(199);
/// For clients whose clocks are off, such as a resumed virtual machine.
const CLOCK_SKEW: Duration = Duration::days(2);

pub struct Authority {
    /// In PEM. They are opened only to sign, which an app on a base URL never needs.
    key: String,
    certificate: String,
    certificate_path: PathBuf,
    /// By host, each with the moment when its certificate is due to be made again.
    configs: Mutex<HashMap<String, (Arc<ServerConfig>, OffsetDateTime)>>,
    /// The folder of a throwaway CA, removed with it.
    _temporary: Option<tempfile::TempDir>,
}

fn params(name: &str, lasts: Duration) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    // A common name holds at most 64 characters.
    params.distinguished_name.push(DnType::CommonName, clip(name, 64));
    params.serial_number = Some(SerialNumber::from(rand::random::<u64>() | 1));
    params.not_before = OffsetDateTime::now_utc() - CLOCK_SKEW;
    params.not_after = params.not_before + lasts;
    params
}

/// A new CA's key and certificate, in PEM.
fn generate() -> anyhow::Result<(String, String)> {
    // The name differs each time, so that one CA is never mistaken for another in a trust store.
    let mut params = params(&format!("throttlelab CA {:08x}", rand::random::<u32>()), CA_LASTS);
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    let key = KeyPair::generate()?;
    let certificate = params.self_signed(&key)?.pem();
    Ok((key.serialize_pem(), certificate))
}

/// A finished file in `folder`, readable by its owner only, ready to be moved into place.
fn staged(folder: &Path, text: &str) -> anyhow::Result<tempfile::NamedTempFile> {
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    Ok(file)
}

impl Authority {
    /// The CA kept in `folder`, made there on first use.
    pub fn stored(folder: &Path) -> anyhow::Result<Self> {
        let key_path = folder.join(KEY_FILE);
        let create = || {
            fs::create_dir_all(folder)?;
            let (key, certificate) = generate()?;
            match staged(folder, &(key + &certificate))?.persist_noclobber(&key_path) {
                Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => {
                    Err(failure.into())
                }
                _ => anyhow::Ok(()),
            }
        };
        if !key_path.exists() {
            create().with_context(|| {
                let folder = folder.display();
                format!("cannot store a CA in {folder}; set THROTTLELAB_HOME to a folder you can write to")
            })?;
        }
        let load = || {
            let text = crate::config::read_text(&key_path, 1 << 20)?;
            let (key, certificate) =
                text.split_at(text.find(CERTIFICATE_START).context("no certificate")?);
            pem::parse(key).and(pem::parse(certificate))?;
            Self::new(key.into(), certificate.into(), folder, None)
        };
        load().with_context(|| {
            format!(
                "cannot use the CA in {}; delete that file to have a new one made",
                key_path.display()
            )
        })
    }

    /// A CA for one run. Its key never leaves memory.
    pub fn throwaway() -> anyhow::Result<Self> {
        let folder = tempfile::Builder::new().prefix("throttlelab-").tempdir()?;
        let (key, certificate) = generate()?;
        let path = folder.path().to_owned();
        Self::new(key, certificate, &path, Some(folder))
    }

    fn new(
        key: String,
        certificate: String,
        folder: &Path,
        temporary: Option<tempfile::TempDir>,
    ) -> anyhow::Result<Self> {
        let certificate_path = folder.join(CERTIFICATE_FILE);
        if !fs::read(&certificate_path).is_ok_and(|stored| stored == certificate.as_bytes()) {
            let file = staged(folder, &certificate)?;
            // Public, and often mounted into a container that runs as another user.
            set_readers(file.as_file(), Readers::Everyone)?;
            file.persist(&certificate_path)?;
        }
        Ok(Self {
            key,
            certificate,
            certificate_path,
            configs: Mutex::default(),
            _temporary: temporary,
        })
    }

    /// The PEM certificate that clients must trust.
    pub fn certificate_path(&self) -> &Path {
        &self.certificate_path
    }

    /// TLS settings that present a certificate for `host`, a DNS name or an IP address.
    pub fn server_config(&self, host: &str) -> anyhow::Result<Arc<ServerConfig>> {
        let mut configs = self.configs.lock();
        if let Some((config, renewal)) = configs.get(host)
            && OffsetDateTime::now_utc() < *renewal
        {
            return Ok(config.clone());
        }
        let mut params = params(host, LEAF_LASTS);
        params.subject_alt_names = CertificateParams::new([host.to_owned()])?.subject_alt_names;
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let issuer = KeyPair::from_pem(&self.key)
            .and_then(|key| Issuer::from_ca_cert_pem(&self.certificate, key))
            .with_context(|| format!("the CA is damaged; delete its {KEY_FILE} for a new one"))?;
        let leaf_key = KeyPair::generate()?;
        let leaf = params.signed_by(&leaf_key, &issuer)?;

        let key = PrivatePkcs8KeyDer::from(leaf_key.serialize_der());
        let mut config = ServerConfig::builder_with_provider(crypto())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![leaf.der().clone()], key.into())?;
        config.alpn_protocols = vec![HTTP_1_1.into()];
        if configs.len() >= MOST_CACHED_HOSTS {
            configs.clear();
        }
        let config = Arc::new(config);
        configs.insert(host.to_owned(), (config.clone(), params.not_after - CLOCK_SKEW));
        Ok(config)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ca_is_made_once_and_its_certificate_restored() {
        let home = tempfile::tempdir().unwrap();
        let path = Authority::stored(home.path()).unwrap().certificate_path;
        let first = fs::read_to_string(&path).unwrap();
        fs::remove_file(&path).unwrap();
        Authority::stored(home.path()).unwrap().server_config("127.0.0.1").unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), first);
        assert!(!first.contains("PRIVATE"));
    }

    #[test]
    fn a_hosts_certificate_is_reused_until_it_is_about_to_expire() {
        let authority = Authority::throwaway().unwrap();
        let config = || authority.server_config("llm.test").unwrap();
        let first = config();
        assert!(Arc::ptr_eq(&first, &config()));
        authority.configs.lock().get_mut("llm.test").unwrap().1 -= LEAF_LASTS;
        assert!(!Arc::ptr_eq(&first, &config()));
    }

    #[cfg(unix)]
    #[test]
    fn only_its_owner_can_read_the_key() {
        use std::os::unix::fs::MetadataExt;
        let home = tempfile::tempdir().unwrap();
        Authority::stored(home.path()).unwrap();
        assert_eq!(home.path().join(KEY_FILE).metadata().unwrap().mode() & 0o777, 0o600);
    }

    #[test]
    fn a_damaged_key_is_reported_and_left_alone() {
        let home = tempfile::tempdir().unwrap();
        fs::write(home.path().join(KEY_FILE), "oops").unwrap();
        let error = Authority::stored(home.path()).err().unwrap();
        assert!(error.to_string().contains("delete that file"), "{error}");
        assert_eq!(fs::read_to_string(home.path().join(KEY_FILE)).unwrap(), "oops");
    }
}

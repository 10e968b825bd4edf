//! TLS on the connections that we open.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::version::{TLS12, TLS13};
use rustls::{ServerConfig, ServerConnection, StreamOwned, SupportedProtocolVersion};

use crate::harness::http::Connection;
use crate::harness::origin::Origin;
use crate::harness::{Lab, run_in};

/// A server for `localhost` whose certificate signs itself.
struct SelfSigned {
    origin: Origin,
    certificate: String,
    config: Arc<ServerConfig>,
}

impl SelfSigned {
    fn new(version: &'static SupportedProtocolVersion, adjust: fn(&mut CertificateParams)) -> Self {
        let mut params = CertificateParams::new(["localhost".into()]).unwrap();
        adjust(&mut params);
        let signed = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let key = signed.key().serialize_der().try_into().unwrap();
        let config = ServerConfig::builder_with_provider(default_provider().into())
            .with_protocol_versions(&[version])
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![signed.der().clone()], key);
        Self { origin: Origin::plain(), certificate: signed.pem(), config: config.unwrap().into() }
    }

    fn url(&self) -> String {
        format!("https://{}", self.origin.host())
    }

    /// An instance that trusts it.
    fn trusted_by(&self, args: &[&str], variables: &[(&str, &str)]) -> Lab {
        let home = tempfile::tempdir().unwrap();
        std::fs::write(home.path().join("root.pem"), &self.certificate).unwrap();
        Lab::start_with(home.into(), &[args, &["--upstream-ca", "root.pem"]].concat(), variables)
    }

    fn accept(&self) -> Connection {
        let plain = Connection::on(self.origin.accept_socket()).0.into_inner();
        let tls = ServerConnection::new(self.config.clone()).unwrap();
        Connection::over(StreamOwned::new(tls, plain))
    }
}

#[test]
fn a_corporate_proxy_is_reached_over_either_version_of_tls() {
    for version in [&TLS13, &TLS12] {
        let corporate = SelfSigned::new(version, |_| {});
        let lab = corporate.trusted_by(&[], &[("HTTPS_PROXY", &corporate.url())]);
        let mut client = lab.connect();
        client.send("CONNECT", "other.test:443", &[], "");
        let mut server = corporate.accept();
        assert_eq!(server.head().unwrap().first_line, "CONNECT other.test:443 HTTP/1.1");
        server.write("HTTP/1.1 200 OK\r\n\r\n");
        assert_eq!(client.head().unwrap().status(), 200);
        client.write("hello\n\n");
        assert_eq!(server.head().unwrap().first_line, "hello");
    }
}

#[test]
fn a_certificate_that_no_root_would_mend_does_not_get_that_advice() {
    let cases: [(fn(&mut CertificateParams), _); 3] = [
        (|params| params.not_after = rcgen::date_time_ymd(2001, 1, 1), "this machine's clock"),
        (|params| params.subject_alt_names.clear(), "a name that its certificate has"),
        // As `openssl req -x509` makes them.
        (|params| params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained), "CA:FALSE"),
    ];
    for (adjust, advice) in cases {
        let server = SelfSigned::new(&TLS13, adjust);
        let lab = server.trusted_by(&["--upstream", &server.url()], &[]);
        let mut client = lab.connect();
        client.send("GET", "/v1/models", &[], "");
        assert!(server.accept().head().is_err());
        let response = client.message().unwrap();
        let text = response.text();
        assert!(text.contains(advice) && !text.contains("--upstream-ca"), "{text}");
    }
}

#[test]
fn a_damaged_root_stops_the_start() {
    let home = tempfile::tempdir().unwrap();
    let pem = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    std::fs::write(home.path().join("root.pem"), pem).unwrap();
    let ran = run_in(home.path(), &["run", "--upstream-ca", "root.pem", "--", "true"]);
    assert!(ran.code == Some(2) && ran.stderr.contains("root.pem: certificate 1"), "{ran:?}");
}

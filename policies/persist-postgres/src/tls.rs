//! libpq's `sslmode` and `sslrootcert`, on rustls.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

/// From the weakest to the strongest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Clone, PartialEq)]
enum Roots {
    /// `~/.postgresql/root.crt`, if there is one.
    Home,
    File(PathBuf),
    System,
}

#[derive(Clone)]
pub(crate) struct Tls {
    mode: Mode,
    roots: Roots,
}

impl Tls {
    pub(crate) fn new(mode: Option<&str>, root: Option<&str>, base: &Path) -> Result<Self, String> {
        let roots = match root {
            None | Some("") => Roots::Home,
            Some("system") => Roots::System,
            Some(path) => Roots::File(base.join(path)),
        };
        let mode = match mode {
            None if roots == Roots::System => Mode::VerifyFull,
            Some("disable") => Mode::Disable,
            Some("allow") => Mode::Allow,
            None | Some("prefer") => Mode::Prefer,
            Some("require") => Mode::Require,
            Some("verify-ca") => Mode::VerifyCa,
            Some("verify-full") => Mode::VerifyFull,
            Some(_) => {
                let modes = "disable, allow, prefer, require, verify-ca or verify-full";
                return Err(format!("`sslmode` must be {modes}"));
            }
        };
        if roots == Roots::System && mode != Mode::VerifyFull {
            return Err("anyone can get a certificate that `sslrootcert=system` trusts; \
                        use it with `sslmode=verify-full`"
                .into());
        }
        Ok(Self { mode, roots })
    }

    /// How to connect, and how to try again if the server turns that down.
    pub(crate) fn attempts(&self) -> (SslMode, Option<SslMode>) {
        match self.mode {
            Mode::Disable => (SslMode::Disable, None),
            Mode::Allow => (SslMode::Disable, Some(SslMode::Require)),
            Mode::Prefer => (SslMode::Prefer, Some(SslMode::Disable)),
            Mode::Require | Mode::VerifyCa | Mode::VerifyFull => (SslMode::Require, None),
        }
    }

    /// A connector for one attempt. One without TLS needs no certificates.
    pub(crate) fn connector(&self, attempt: SslMode) -> Result<MakeRustlsConnect, String> {
        #[allow(deprecated, reason = "only for its lack of post-quantum key exchange")]
        let provider = Arc::new(crypto::ring::default_provider());
        let verifier = Verifier {
            roots: if attempt == SslMode::Disable { None } else { self.load_roots()? },
            check_name: self.mode == Mode::VerifyFull,
            algorithms: provider.signature_verification_algorithms,
        };
        let mut config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth();
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(MakeRustlsConnect::new(config))
    }

    /// As in libpq, roots that exist are checked against in every mode.
    fn load_roots(&self) -> Result<Option<RootCertStore>, String> {
        let home = std::env::home_dir().map(|home| home.join(".postgresql/root.crt"));
        let certificates = match (&self.roots, home.filter(|path| path.exists())) {
            (Roots::System, _) => rustls_native_certs::load_native_certs().certs,
            (Roots::File(path), _) => read_pem(path)?,
            (Roots::Home, Some(path)) => read_pem(&path)?,
            (Roots::Home, None) if self.mode < Mode::VerifyCa => return Ok(None),
            (Roots::Home, None) => Vec::new(),
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates);
        if roots.is_empty() {
            return Err("there is no root certificate to check the server against; \
                        set `sslrootcert` to a PEM file, or to `system`"
                .into());
        }
        Ok(Some(roots))
    }
}

fn read_pem(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    CertificateDer::pem_file_iter(path).and_then(Iterator::collect).map_err(|error| {
        format!("cannot read {}: {error}; set `sslrootcert` to a PEM file", path.display())
    })
}

/// Checks as much of the server's certificate as the mode asks for, and always that the server
/// holds its key.
#[derive(Debug)]
struct Verifier {
    roots: Option<RootCertStore>,
    check_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(certificate)?;
        if let Some(roots) = &self.roots {
            let algorithms = self.algorithms.all;
            verify_server_cert_signed_by_trust_anchor(&parsed, roots, chain, now, algorithms)?;
        }
        if self.check_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

//! libpq's TLS parameters, on rustls.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio_postgres::config::{SslMode, SslNegotiation};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::parameters::Parameters;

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

const MODES: [(&str, Mode); 6] = [
    ("disable", Mode::Disable),
    ("allow", Mode::Allow),
    ("prefer", Mode::Prefer),
    ("require", Mode::Require),
    ("verify-ca", Mode::VerifyCa),
    ("verify-full", Mode::VerifyFull),
];

/// The versions of TLS, by their minor number.
const VERSIONS: [(&str, u8); 4] = [("TLSv1", 0), ("TLSv1.1", 1), ("TLSv1.2", 2), ("TLSv1.3", 3)];

#[derive(Clone)]
pub(super) struct Tls {
    pub negotiation: SslNegotiation,
    mode: Mode,
    roots: Roots,
    /// The client's own certificate, if it has one, and where its key is.
    identity: Option<(PathBuf, PathBuf)>,
    versions: Vec<&'static rustls::SupportedProtocolVersion>,
    send_name: bool,
}

impl Tls {
    pub(super) fn new(parameters: &Parameters, base: &Path) -> Result<Self, String> {
        let roots = match parameters.get("sslrootcert") {
            None => Roots::Home,
            Some("system") => Roots::System,
            Some(path) => Roots::File(base.join(path)),
        };
        // libpq would fall back to plain text here, which is not what whoever set these expects.
        let asking = ["sslrootcert", "sslcert", "ssl_min_protocol_version"];
        let mode = match parameters.choice("sslmode", &MODES)? {
            Some(mode) => mode,
            None if roots == Roots::System => Mode::VerifyFull,
            None if asking.iter().any(|key| parameters.get(key).is_some()) => Mode::Require,
            None => Mode::Prefer,
        };
        if roots == Roots::System && mode != Mode::VerifyFull {
            return Err("anyone can get a certificate that `sslrootcert=system` trusts; \
                        use it with `sslmode=verify-full`"
                .into());
        }
        let ways = [("postgres", SslNegotiation::Postgres), ("direct", SslNegotiation::Direct)];
        let negotiation = parameters.choice("sslnegotiation", &ways)?.unwrap_or(ways[0].1);
        if negotiation == SslNegotiation::Direct && mode < Mode::Require {
            return Err("`sslnegotiation=direct` needs `sslmode=require` or stronger".into());
        }
        Ok(Self {
            negotiation,
            mode,
            roots,
            identity: identity(parameters, base)?,
            versions: versions(parameters)?,
            send_name: parameters.choice("sslsni", &[("0", false), ("1", true)])?.unwrap_or(true),
        })
    }

    /// How to connect, and how to try again if the server turns that down.
    pub(super) fn attempts(&self) -> (SslMode, Option<SslMode>) {
        match self.mode {
            Mode::Disable => (SslMode::Disable, None),
            Mode::Allow => (SslMode::Disable, Some(SslMode::Require)),
            Mode::Prefer => (SslMode::Prefer, Some(SslMode::Disable)),
            Mode::Require | Mode::VerifyCa | Mode::VerifyFull => (SslMode::Require, None),
        }
    }

    /// A connector for one attempt. One without TLS needs no certificates.
    pub(super) fn connector(&self, attempt: SslMode) -> Result<MakeRustlsConnect, String> {
        #[allow(deprecated, reason = "only for its lack of post-quantum key exchange")]
        let provider = Arc::new(crypto::ring::default_provider());
        let verifier = Verifier {
            roots: if attempt == SslMode::Disable { None } else { self.load_roots()? },
            check_name: self.mode == Mode::VerifyFull,
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&self.versions)
            .map_err(|error| error.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match self.identity.as_ref().filter(|_| attempt != SslMode::Disable) {
            None => builder.with_no_client_auth(),
            Some((certificate, key)) => builder
                .with_client_auth_cert(read_pem(certificate, "sslcert")?, read_key(key)?)
                .map_err(|error| format!("{error}; check `sslcert` and `sslkey`"))?,
        };
        config.enable_sni = self.send_name;
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(MakeRustlsConnect::new(config))
    }

    /// As in libpq, roots that exist are checked against in every mode.
    fn load_roots(&self) -> Result<Option<RootCertStore>, String> {
        let certificates = match (&self.roots, in_home("root.crt")) {
            (Roots::System, _) => rustls_native_certs::load_native_certs().certs,
            (Roots::File(path), _) => read_pem(path, "sslrootcert")?,
            (Roots::Home, Some(path)) => read_pem(&path, "sslrootcert")?,
            (Roots::Home, None) if self.mode < Mode::VerifyCa => return Ok(None),
            (Roots::Home, None) => Vec::new(),
        };
        if let Some(list) = in_home("root.crl") {
            return Err(format!("revocation lists cannot be checked; remove {}", list.display()));
        }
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

fn identity(parameters: &Parameters, base: &Path) -> Result<Option<(PathBuf, PathBuf)>, String> {
    if parameters.choice("sslcertmode", &[("disable", false), ("allow", true)])? == Some(false) {
        return Ok(None);
    }
    let find = |key, default| parameters.get(key).map(|path| base.join(path)).or(in_home(default));
    match (find("sslcert", "postgresql.crt"), find("sslkey", "postgresql.key")) {
        (Some(certificate), Some(key)) => Ok(Some((certificate, key))),
        (Some(_), None) => Err("the client's certificate has no key; set `sslkey`".into()),
        (None, _) => Ok(None),
    }
}

fn versions(
    parameters: &Parameters,
) -> Result<Vec<&'static rustls::SupportedProtocolVersion>, String> {
    let oldest = parameters.choice("ssl_min_protocol_version", &VERSIONS)?.unwrap_or(0);
    let newest = parameters.choice("ssl_max_protocol_version", &VERSIONS)?.unwrap_or(u8::MAX);
    let allowed = |(minor, version)| (oldest..=newest).contains(&minor).then_some(version);
    let versions = Vec::from_iter([(3, &TLS13), (2, &TLS12)].into_iter().filter_map(allowed));
    if versions.is_empty() {
        let what = "TLSv1.2 or later, and no earlier than the minimum";
        return Err(parameters.must_be("ssl_max_protocol_version", what));
    }
    Ok(versions)
}

/// One of the files that libpq uses by default, if it exists.
fn in_home(name: &str) -> Option<PathBuf> {
    let folder = if cfg!(windows) {
        PathBuf::from(std::env::var_os("APPDATA")?).join("postgresql")
    } else {
        std::env::home_dir()?.join(".postgresql")
    };
    Some(folder.join(name)).filter(|path| path.exists())
}

fn read_pem(path: &Path, key: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    CertificateDer::pem_file_iter(path).and_then(Iterator::collect).map_err(|error| {
        format!("cannot read {}: {error}; set `{key}` to a PEM file", path.display())
    })
}

/// The parser's own error can quote the file, so it is left out.
fn read_key(path: &Path) -> Result<PrivateKeyDer<'static>, String> {
    PrivateKeyDer::from_pem_file(path).map_err(|_| {
        format!("cannot read {}; set `sslkey` to a PEM key that is not encrypted", path.display())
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

//! Where the connection URL comes from.

use std::path::PathBuf;
use std::{env, fmt, fs};

use brimful_core::{PolicyError, Setup, StoreError};

use super::parameters::mentions_password;
use super::target::Target;
use crate::Options;

/// Read again for each connection, so that a changed password needs no restart.
#[derive(Clone)]
pub(crate) struct Source {
    origin: Origin,
    base_dir: PathBuf,
}

#[derive(Clone)]
enum Origin {
    Url(Box<Target>),
    Env(String),
    File(PathBuf),
}

impl Source {
    pub(crate) fn new(options: Options, setup: &Setup) -> Result<Self, PolicyError> {
        let base_dir = setup.resolve(".");
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        // Names and paths are shown, so a URL must not pass for one.
        let origin = match (options.url, options.url_env, options.url_file) {
            (Some(url), None, None) => match Target::parse(&url, &base_dir) {
                Ok(target) => Origin::Url(Box::new(target)),
                Err(cause) => return Err(PolicyError::in_option("url", cause)),
            },
            (None, Some(name), None) if is_name(&name) => Origin::Env(name),
            (None, Some(_), None) => {
                let remedy = r#"name an environment variable, such as "DATABASE_URL""#;
                return Err(PolicyError::in_option("url_env", remedy));
            }
            (None, None, Some(path)) => {
                let text = path.to_string_lossy();
                if text.is_empty() || text.contains("://") || mentions_password(&text) {
                    return Err(PolicyError::in_option(
                        "url_file",
                        "name a file that holds the URL",
                    ));
                }
                Origin::File(base_dir.join(path))
            }
            _ => {
                return Err(PolicyError::new("set exactly one of `url`, `url_env` and `url_file`"));
            }
        };
        Ok(Self { origin, base_dir })
    }

    pub(crate) fn read(&self) -> Result<Target, StoreError> {
        let url = match &self.origin {
            Origin::Url(target) => return Ok(Target::clone(target)),
            Origin::Env(name) => env::var(name).map_err(|_| "it is not set".to_owned()),
            Origin::File(path) => fs::read_to_string(path).map_err(|error| error.to_string()),
        };
        url.map_err(|cause| format!("{cause}; put the database's URL there"))
            .and_then(|url| Target::parse(&url, &self.base_dir))
            .map_err(|cause| StoreError::broken(format!("{self}: {cause}")))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.origin {
            Origin::Url(target) => write!(f, "url {target}"),
            Origin::Env(name) => write!(f, "url_env {name}"),
            Origin::File(path) => write!(f, "url_file {}", path.display()),
        }
    }
}

//! Finds a policy's code by its name: in a plugin folder, or else linked into the program.

mod chain;
mod code;
mod exports;
mod files;
mod masked;
mod open;
mod sys;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use brimful_core::LinkedPolicy;

pub use chain::PolicyInfo;
pub(crate) use chain::{Chain, Find, Link};
use code::Code;
pub use code::Origin;
pub(crate) use sys::plugin_files;

use crate::config::{Config, canonical_name};
use crate::error::ConfigError;
use crate::util::text::suggest;

const BUILT_IN: [LinkedPolicy; 7] = [
    brimful_policy_abort::POLICY,
    brimful_policy_block::POLICY,
    brimful_policy_breaker::POLICY,
    brimful_policy_caller_runs::POLICY,
    brimful_policy_discard::POLICY,
    brimful_policy_discard_oldest::POLICY,
    brimful_policy_forward::POLICY,
];

/// The sources that a program adds to those of its config. They are tried first.
#[derive(Clone, Debug, Default)]
pub(crate) struct PolicySources {
    pub(crate) dirs: Vec<PathBuf>,
    pub(crate) linked: Vec<LinkedPolicy>,
}

impl PolicySources {
    /// Every folder to look in, in order.
    pub(crate) fn dirs_with(&self, config: &Config) -> Vec<PathBuf> {
        let base = config.base_dir();
        let configured = config.plugin_dirs.iter().map(|dir| base.join(dir));
        self.dirs.iter().cloned().chain(configured).collect()
    }
}

/// The policies that one load can choose from. It reads each file once, so its pools agree.
pub(crate) struct Catalog {
    dirs: Vec<PathBuf>,
    linked: Vec<LinkedPolicy>,
    linked_fallback: bool,
    allow_shared: bool,
    found: BTreeMap<String, Code>,
}

impl Catalog {
    pub(crate) fn new(config: &Config, sources: &PolicySources) -> Result<Self, ConfigError> {
        let (dirs, allow_shared) = (sources.dirs_with(config), config.allow_shared_plugin_dirs);
        for (index, dir) in dirs.iter().enumerate() {
            files::check_dir(dir, allow_shared).map_err(|error| {
                match index.checked_sub(sources.dirs.len()) {
                    Some(index) => error.under(&format!("plugin_dirs[{index}]")),
                    None => error,
                }
            })?;
        }
        Ok(Self {
            dirs,
            linked: sources.linked.iter().chain(&BUILT_IN).copied().collect(),
            linked_fallback: config.linked_fallback,
            allow_shared,
            found: BTreeMap::new(),
        })
    }

    pub(crate) fn find(&mut self, typed: &str) -> Result<Code, ConfigError> {
        let name = canonical_name(typed)?;
        if let Some(code) = self.found.get(&name) {
            return Ok(code.clone());
        }
        let code = self.load(&name)?;
        self.found.insert(name, code.clone());
        Ok(code)
    }

    /// Every name that has a file or a usable linked copy.
    pub(crate) fn names(&self) -> BTreeSet<String> {
        let files = self.dirs.iter().flat_map(|dir| plugin_files(dir)).map(|(name, _)| name);
        let linked = self.linked.iter().filter(|_| self.linked_fallback);
        files.chain(linked.map(|policy| policy.name().to_owned())).collect()
    }

    fn load(&self, name: &str) -> Result<Code, ConfigError> {
        let file = sys::file_name(name);
        // A file that is there but cannot be used is an error, never a reason to look further.
        if let Some(path) = self.dirs.iter().map(|dir| dir.join(&file)).find(|p| files::is_there(p))
        {
            return files::load(&path, name, self.allow_shared);
        }
        match self.linked.iter().find(|policy| policy.name() == name) {
            Some(&policy) if self.linked_fallback => Code::linked(policy),
            Some(_) => Err(ConfigError::new(format!(
                "no plugin folder has {file}; put it in one, or remove `linked_fallback = false`"
            ))),
            None => Err(ConfigError::new(format!(
                "there is no policy `{name}`, as no folder in `plugin_dirs` has {file}; {}",
                suggest(name, self.names().iter().map(String::as_str))
            ))),
        }
    }
}

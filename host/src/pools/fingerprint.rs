//! What the files were like when they were last read.

use std::path::{Path, PathBuf};

use super::loader::Loader;
use crate::config::Config;
use crate::plugin::plugin_files;
use crate::util::file_stamp::FileStamp;

/// The state of a config file and of the plugins beside it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Fingerprint {
    pub(super) config: FileStamp,
    plugins: Vec<(PathBuf, FileStamp)>,
}

impl Fingerprint {
    fn new(config: FileStamp, plugin_dirs: &[PathBuf]) -> Self {
        let files = plugin_dirs.iter().flat_map(|dir| plugin_files(dir));
        let stamp = |(_, path): (_, PathBuf)| (path.clone(), FileStamp::of(&path));
        Self { config, plugins: files.map(stamp).collect() }
    }
}

/// The files as they were when last read, whether or not that config was accepted.
pub(super) struct LastRead {
    plugin_dirs: Vec<PathBuf>,
    pub(super) fingerprint: Fingerprint,
}

impl LastRead {
    pub(super) fn of(loader: &Loader, config: &Config) -> Self {
        let plugin_dirs = loader.sources.dirs_with(config);
        Self {
            fingerprint: Fingerprint::new(config.source.stamp.clone(), &plugin_dirs),
            plugin_dirs,
        }
    }

    /// What the same files are like now.
    pub(super) fn look_again(&self, config_file: &Path) -> Fingerprint {
        Fingerprint::new(FileStamp::of(config_file), &self.plugin_dirs)
    }
}

//! All that the loader knows about Linux: file names, permissions, ELF and private copies.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use object::read::elf::{FileHeader, NativeElfFile, ProgramHeader};
use object::{Architecture, Object, ObjectKind, ObjectSymbol};
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};

const PREFIX: &str = "libbrimful_policy_";
const SUFFIX: &str = ".so";

pub(super) fn file_name(policy: &str) -> String {
    format!("{PREFIX}{}{SUFFIX}", policy.replace('-', "_"))
}

/// The files in `dir` that are named as plugins, each with its policy's name, in order.
pub(crate) fn plugin_files(dir: &Path) -> Vec<(String, PathBuf)> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let mut files: Vec<_> = entries
        .filter_map(|entry| {
            let file = entry.file_name();
            let policy = file.to_str()?.strip_prefix(PREFIX)?.strip_suffix(SUFFIX)?;
            (!policy.contains(['-', '.'])).then(|| (policy.replace('_', "-"), entry.path()))
        })
        .collect();
    files.sort();
    files
}

/// Whether anyone may write to it.
pub(super) fn is_shared(metadata: &Metadata) -> bool {
    metadata.mode() & 0o002 != 0
}

/// What a library exports, if it is whole and for this machine. An error completes "The file ...".
pub(super) fn exported_symbols(bytes: &[u8]) -> Result<Vec<&str>, String> {
    if bytes.is_empty() {
        return Err("is empty; copy the plugin again".into());
    }
    if !bytes.starts_with(&object::elf::ELFMAG) {
        return Err("is not a Linux shared library; replace it with the plugin's .so file".into());
    }
    let damaged = || "is truncated or damaged; copy the plugin again".to_owned();
    let architecture = object::File::parse(bytes).map_err(|_| damaged())?.architecture();
    let elf = NativeElfFile::<&[u8]>::parse(bytes).ok();
    let Some(elf) = elf.filter(|_| this_architecture().is_none_or(|ours| ours == architecture))
    else {
        let ours = std::env::consts::ARCH;
        return Err(format!("is built for {architecture:?}, not {ours}; rebuild it for {ours}"));
    };
    if elf.kind() != ObjectKind::Dynamic {
        return Err("is not a shared library; build the plugin as a `cdylib`".into());
    }
    // Touching a mapped page that is past the end of its file is a SIGBUS.
    let endian = elf.elf_header().endian().map_err(|_| damaged())?;
    let is_whole = elf.elf_program_headers().iter().all(|part| part.data(endian, bytes).is_ok());
    if !is_whole || elf.elf_dynamic_symbol_table().is_empty() {
        return Err(damaged());
    }
    let exported = elf.dynamic_symbols().filter(ObjectSymbol::is_definition);
    Ok(exported.filter_map(|symbol| symbol.name().ok()).collect())
}

/// `None` leaves the check to the system's loader.
fn this_architecture() -> Option<Architecture> {
    Some(match std::env::consts::ARCH {
        "x86_64" => Architecture::X86_64,
        "aarch64" => Architecture::Aarch64,
        _ => return None,
    })
}

/// A sealed copy in memory, which `cp` over the original cannot reach, and a path to open it by.
///
/// The system's loader knows libraries by path, so the file must stay open while one is loaded.
pub(super) fn private_copy(bytes: &[u8], policy: &str) -> io::Result<(File, PathBuf)> {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let mut copy = File::from(memfd_create(file_name(policy), flags)?);
    copy.write_all(bytes)?;
    fcntl_add_seals(&copy, SealFlags::SHRINK | SealFlags::GROW | SealFlags::WRITE)?;
    let path = format!("/proc/self/fd/{}", copy.as_raw_fd());
    Ok((copy, path.into()))
}

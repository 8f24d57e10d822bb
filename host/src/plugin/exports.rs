//! Reads what a library exports, without running any of it. An error completes "The file ...".
//!
//! All three formats can be read on every system, so each is tested wherever the tests run.

use object::read::elf::{FileHeader, NativeElfFile, ProgramHeader};
use object::read::macho::{FatArch, MachOFatFile32, MachOFatFile64};
use object::{Architecture, FileKind, Object, ObjectKind, ObjectSegment, ObjectSymbol};

/// What a library has to be built for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Platform {
    pub(crate) format: Format,
    /// As in `std::env::consts::ARCH`.
    pub(crate) architecture: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Format {
    Elf,
    MachO,
    Pe,
}

impl Platform {
    pub(crate) const THIS: Self = Self {
        format: if cfg!(windows) {
            Format::Pe
        } else if cfg!(target_vendor = "apple") {
            Format::MachO
        } else {
            Format::Elf
        },
        architecture: std::env::consts::ARCH,
    };

    /// For a machine that is not named here, the check is left to the system's loader.
    fn runs(self, architecture: Architecture) -> bool {
        match self.architecture {
            "x86_64" => architecture == Architecture::X86_64,
            "aarch64" => architecture == Architecture::Aarch64,
            _ => true,
        }
    }

    fn other_machine(self, theirs: Architecture) -> String {
        let ours = self.architecture;
        format!("is built for {theirs:?}, not {ours}; rebuild it for {ours}")
    }
}

impl Format {
    fn is_format_of(self, bytes: &[u8]) -> bool {
        let magic: &[&[u8]] = match self {
            Self::Elf => &[b"\x7fELF"],
            Self::MachO => &[b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xca\xfe\xba"],
            Self::Pe => &[b"MZ"],
        };
        magic.iter().any(|magic| bytes.starts_with(magic))
    }

    fn other_format(self) -> String {
        let (system, suffix) = match self {
            Self::Elf => ("Linux", "so"),
            Self::MachO => ("macOS", "dylib"),
            Self::Pe => ("Windows", "dll"),
        };
        format!("is not a {system} shared library; replace it with the plugin's .{suffix} file")
    }
}

/// The names that a library exports, if it is whole and for this platform.
pub(crate) fn exported_symbols(bytes: &[u8], platform: Platform) -> Result<Vec<String>, String> {
    if bytes.is_empty() {
        return Err("is empty; copy the plugin again".into());
    }
    if !platform.format.is_format_of(bytes) {
        return Err(platform.format.other_format());
    }
    let bytes = match FileKind::parse(bytes).map_err(damaged)? {
        FileKind::MachOFat32 => {
            slice_for(platform, MachOFatFile32::parse(bytes).map_err(damaged)?.arches(), bytes)?
        }
        FileKind::MachOFat64 => {
            slice_for(platform, MachOFatFile64::parse(bytes).map_err(damaged)?.arches(), bytes)?
        }
        _ => bytes,
    };
    let file = object::File::parse(bytes).map_err(damaged)?;
    if !platform.runs(file.architecture()) {
        return Err(platform.other_machine(file.architecture()));
    }
    if file.kind() != ObjectKind::Dynamic {
        return Err("is not a shared library; build the plugin as a `cdylib`".into());
    }
    match platform.format {
        Format::Elf => {
            let elf = NativeElfFile::<&[u8]>::parse(bytes);
            elf_symbols(&elf.map_err(|_| platform.other_machine(file.architecture()))?)
        }
        // A Mach-O name has an underscore before it, which `dlsym` adds.
        Format::MachO => export_table(&file, "_"),
        Format::Pe => export_table(&file, ""),
    }
}

/// A universal file holds a library for each of several machines.
fn slice_for<'a>(
    platform: Platform,
    slices: &[impl FatArch],
    bytes: &'a [u8],
) -> Result<&'a [u8], String> {
    let ours = slices.iter().find(|slice| platform.runs(slice.architecture()));
    ours.or(slices.first()).ok_or_else(|| damaged(()))?.data(bytes).map_err(damaged)
}

fn elf_symbols(elf: &NativeElfFile<'_>) -> Result<Vec<String>, String> {
    // Touching a mapped page that is past the end of its file is a SIGBUS.
    let endian = elf.elf_header().endian().map_err(damaged)?;
    let is_whole =
        elf.elf_program_headers().iter().all(|part| part.data(endian, elf.data()).is_ok());
    if !is_whole || elf.elf_dynamic_symbol_table().is_empty() {
        return Err(damaged(()));
    }
    let exported = elf.dynamic_symbols().filter(ObjectSymbol::is_definition);
    Ok(exported.filter_map(|symbol| Some(symbol.name().ok()?.to_owned())).collect())
}

fn export_table(file: &object::File<'_>, prefix: &str) -> Result<Vec<String>, String> {
    /// A plugin exports a handful of names, and a damaged table can describe endlessly many.
    const MOST_NAMES: usize = 10_000;

    file.segments().try_for_each(|segment| segment.data().map(drop)).map_err(damaged)?;
    // A PE section is padded in the file, and the system's loader wants the padding too.
    if let object::File::Pe64(pe) = file
        && pe.section_table().max_section_file_offset() > pe.data().len() as u64
    {
        return Err(damaged(()));
    }
    let mut names = Vec::new();
    for export in file.exports().map_err(damaged)?.take(MOST_NAMES) {
        if let object::NameOrOrdinal::Name(name) = export.map_err(damaged)?.name() {
            names.extend(String::from_utf8_lossy(name).strip_prefix(prefix).map(str::to_owned));
        }
    }
    Ok(names)
}

fn damaged<E>(_: E) -> String {
    "is truncated or damaged; copy the plugin again".into()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Both are linked from `samples/library.rs`.
    const DYLIB: &[u8] = include_bytes!("samples/library.dylib");
    const DLL: &[u8] = include_bytes!("samples/library.dll");
    const SYMBOL: &str = "brimful_policy_abi.1.caller-runs.0.1";
    const MAC: Platform = Platform { format: Format::MachO, architecture: "aarch64" };
    const WINDOWS: Platform = Platform { format: Format::Pe, architecture: "x86_64" };

    #[track_caller]
    fn assert_refused(bytes: &[u8], platform: Platform, reason: &str) {
        let problem = exported_symbols(bytes, platform).unwrap_err();
        assert!(problem.contains(reason), "{platform:?}: {problem}");
    }

    #[test]
    fn the_symbol_is_found_in_mach_o_and_pe_files() {
        assert_eq!(exported_symbols(DYLIB, MAC).unwrap(), [SYMBOL]);
        assert_eq!(exported_symbols(DLL, WINDOWS).unwrap(), [SYMBOL]);
    }

    #[test]
    fn a_universal_file_gives_the_library_for_this_machine() {
        const INTEL: u32 = 0x0100_0007;
        const ARM: u32 = 0x0100_000c;
        let header = [0xcafe_babe, 2, INTEL, 0, 48, 0, 0, ARM, 0, 48, DYLIB.len() as u32, 0];
        let universal = [header.map(u32::to_be_bytes).as_flattened(), DYLIB].concat();
        assert_eq!(exported_symbols(&universal, MAC).unwrap(), [SYMBOL]);
    }

    #[test]
    fn a_library_for_another_platform_is_refused() {
        assert_refused(DLL, MAC, "not a macOS shared library");
        assert_refused(DYLIB, WINDOWS, "not a Windows shared library");
        assert_refused(
            DYLIB,
            Platform { format: Format::Elf, ..MAC },
            "not a Linux shared library",
        );
        assert_refused(DYLIB, Platform { architecture: "x86_64", ..MAC }, "rebuild it for x86_64");
        assert_refused(DLL, Platform { architecture: "aarch64", ..WINDOWS }, "built for X86_64");
    }

    #[test]
    fn a_library_that_is_cut_anywhere_is_refused() {
        for (bytes, platform) in [(DYLIB, MAC), (DLL, WINDOWS)] {
            for length in 4..bytes.len() {
                assert_refused(&bytes[..length], platform, "truncated");
            }
        }
    }
}

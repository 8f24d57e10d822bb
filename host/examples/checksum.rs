//! Prints the SHA-256 of every file under a folder, as `sha256sum` does, sorted by path.
//!
//! ```text
//! cargo run --release --example checksum -- host/examples/checksum.toml FOLDER
//! ```

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use brimful::Pools;
use clap::Parser;
use sha2::{Digest, Sha256};
use walkdir::{DirEntry, WalkDir};

#[derive(Parser)]
struct Arguments {
    /// A TOML file with a pool called "checksum"
    config: PathBuf,
    folder: PathBuf,
}

fn main() -> anyhow::Result<ExitCode> {
    let Arguments { config, folder } = Arguments::parse();
    let pool = Pools::load(config)?.get("checksum")?;
    let entries = WalkDir::new(folder).sort_by(|a, b| sort_key(a).cmp(sort_key(b)));
    let files = entries
        .into_iter()
        .filter(|entry| entry.as_ref().map_or(true, |it| it.file_type().is_file()));
    let (mut output, mut code) = (BufWriter::new(io::stdout().lock()), ExitCode::SUCCESS);

    pool.scope(|s| {
        let sums = s.map(files, |entry| {
            let path = entry?.into_path();
            anyhow::Ok((checksum(&path).with_context(|| format!("{path:?}"))?, path))
        });
        for result in sums {
            match result? {
                Ok((sum, path)) => write_line(&mut output, &path, &sum)?,
                Err(error) => {
                    eprintln!("{}", brimful::printable(&format!("{error:#}")));
                    code = ExitCode::FAILURE;
                }
            }
        }
        anyhow::Ok(output.flush()?)
    })??;
    Ok(code)
}

/// Sorting a folder as its name and a slash puts whole paths in order.
fn sort_key(entry: &DirEntry) -> impl Iterator<Item = &u8> {
    entry
        .path()
        .as_os_str()
        .as_encoded_bytes()
        .iter()
        .chain(entry.file_type().is_dir().then_some(&b'/'))
}

fn checksum(path: &Path) -> io::Result<String> {
    let (mut file, mut hash, mut buffer) = (File::open(path)?, Sha256::new(), [0; 32 << 10]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hex::encode(hash.finalize())),
            read => hash.update(&buffer[..read]),
        }
    }
}

/// A name with a line break or a backslash is escaped, and its line starts with a backslash.
fn write_line(output: &mut impl Write, path: &Path, sum: &str) -> io::Result<()> {
    let name = path.as_os_str().as_encoded_bytes();
    let escape = |byte| match byte {
        &b'\\' => br"\\",
        &b'\n' => br"\n",
        &b'\r' => br"\r",
        plain => std::slice::from_ref(plain),
    };
    let escaped: Vec<u8> = name.iter().flat_map(escape).copied().collect();
    write!(output, "{}{sum}  ", if escaped == name { "" } else { "\\" })?;
    output.write_all(&escaped)?;
    writeln!(output)
}

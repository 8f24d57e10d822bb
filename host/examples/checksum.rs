//! Prints the SHA-256 of every file under a folder, as `sha256sum` does, sorted by path.
//!
//! ```text
//! cargo run --release --example checksum -- host/examples/checksum.toml FOLDER
//! ```
//!
//! The config's policy decides what happens when files are found faster than they are read. If any
//! are left out, this says how many and exits with 1.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::mpsc;

use anyhow::Context;
use brimful::{Failure, Pools};
use clap::Parser;
use sha2::{Digest, Sha256};

#[derive(Parser)]
struct Arguments {
    /// A TOML file with a pool called "checksum"
    config: PathBuf,
    folder: PathBuf,
}

fn main() -> anyhow::Result<ExitCode> {
    let Arguments { config, folder } = Arguments::parse();
    let group = Pools::load(config)?.get("checksum")?.group::<anyhow::Error>();
    let (finished, results) = mpsc::channel();
    let (mut found, mut complete) = (0, true);

    for entry in walkdir::WalkDir::new(folder) {
        match entry {
            Ok(entry) if entry.file_type().is_file() => {
                found += 1;
                let (path, finished) = (entry.into_path(), finished.clone());
                // A file that is refused is counted below, with those that the policy drops.
                let _ = group.spawn(move || {
                    let sum = checksum(&path).with_context(|| format!("{path:?}"))?;
                    Ok(finished.send((path, sum))?)
                });
            }
            Ok(_) => {}
            Err(error) => {
                eprintln!("{}", brimful::printable(&error.to_string()));
                complete = false;
            }
        }
    }
    for (_, failure) in group.wait().err().into_iter().flat_map(|failures| failures.0) {
        if let Failure::Returned(error) = failure {
            eprintln!("{error:#}");
        }
    }

    let mut sums: Vec<(PathBuf, String)> = results.try_iter().collect();
    sums.sort_by(|a, b| a.0.as_os_str().cmp(b.0.as_os_str()));
    let mut output = BufWriter::new(io::stdout().lock());
    sums.iter().try_for_each(|(path, sum)| write_line(&mut output, path, sum))?;
    output.flush()?;
    if sums.len() < found {
        eprintln!("{} of {found} files were left out", found - sums.len());
    }
    Ok(if complete && sums.len() == found { ExitCode::SUCCESS } else { ExitCode::FAILURE })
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

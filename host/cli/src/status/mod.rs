//! `brimful status`: asks a running program what its pools are doing.

mod diagnosis;
mod text;
mod view;

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::thread::sleep;
use std::time::Duration;

use anstyle::AnsiColor;
use anyhow::{Result, anyhow};
use brimful::{Loader, Status, printable};
use console::Term;

use crate::output::{Output, tagged, to_json};

/// A little over the second that the program wants between two readings.
const INTERVAL: Duration = Duration::from_millis(1020);
/// Rates over a longer time than this are not recent, so the program is asked again.
const LONGEST_RECENT: f64 = 5.0;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The program's TOML file, which names its status_socket
    config: PathBuf,
    /// Redraw every second, until Ctrl-C
    #[arg(long)]
    watch: bool,
}

pub(crate) fn run(arguments: &Arguments, loader: &Loader, output: Output) -> Result<ExitCode> {
    let socket = loader.status_socket(&arguments.config)?;
    let status = fetch(&socket)?;
    if arguments.watch {
        return watch(&socket, status, output);
    }
    let is_recent = status.pools.iter().all(|pool| pool.recent.seconds <= LONGEST_RECENT);
    let status = if is_recent {
        status
    } else {
        sleep(INTERVAL);
        fetch(&socket)?
    };
    output.show(&status, || view::draw(&status, usize::MAX))?;
    Ok(ExitCode::SUCCESS)
}

fn fetch(socket: &Path) -> Result<Status> {
    Status::fetch(socket).map_err(|error| {
        let remedy = match error.kind() {
            ErrorKind::NotFound | ErrorKind::ConnectionRefused => {
                "check that the program is running, and that its `status_socket` is this one"
            }
            ErrorKind::PermissionDenied => "run this as the program's user",
            ErrorKind::WouldBlock | ErrorKind::TimedOut => "check that the program is not stopped",
            _ => "check that the socket is a brimful program's",
        };
        anyhow!("no status came from {} ({error}); {remedy}", socket.display())
    })
}

/// It goes on through a restart of the program, and ends when its own output is closed.
fn watch(socket: &Path, first: Status, output: Output) -> Result<ExitCode> {
    let mut status: Result<Status> = Ok(first);
    loop {
        let size = Term::stdout().size_checked().filter(|_| !output.json);
        let (rows, columns) =
            size.map_or((usize::MAX, 0), |(rows, columns)| (rows.into(), columns.into()));
        let text = match &status {
            Ok(status) if output.json => to_json(status)?,
            Ok(status) => view::draw(status, rows - 1),
            Err(error) if output.json => {
                to_json(&serde_json::json!({ "error": format!("{error}") }))?
            }
            Err(error) => tagged(
                AnsiColor::Red,
                "error",
                &format!("\n{}", text::wrapped(&printable(&error.to_string()))),
            ),
        };
        let written = match size {
            Some(_) => redraw(&text, rows, columns),
            None => writeln!(anstream::stdout(), "{text}"),
        };
        if written.is_err() {
            return Ok(ExitCode::SUCCESS);
        }
        sleep(INTERVAL);
        status = fetch(socket);
    }
}

/// Writes over the last frame. Clearing the screen first would make it flicker.
fn redraw(text: &str, rows: usize, columns: usize) -> std::io::Result<()> {
    const HOME: &str = "\x1b[H";
    const ERASE_LINE: &str = "\x1b[2K";
    const ERASE_BELOW: &str = "\x1b[J";
    // The cursor must move even where colour is turned off, so the colour is dropped here.
    let has_colour =
        anstream::AutoStream::choice(&std::io::stdout()) != anstream::ColorChoice::Never;
    let text = if has_colour { text.into() } else { console::strip_ansi_codes(text) };
    let lines = text.lines().take(rows - 1);
    let frame: String = lines
        .map(|line| format!("{ERASE_LINE}{}\n", console::truncate_str(line, columns, "…")))
        .collect();
    let mut screen = anstream::AutoStream::always(std::io::stdout());
    write!(screen, "{HOME}{frame}{ERASE_BELOW}")?;
    screen.flush()
}

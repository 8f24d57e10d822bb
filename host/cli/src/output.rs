//! All that the commands print. Colour is dropped unless the stream is a terminal.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use anyhow::Result;
use brimful::{ConfigError, printable};
use comfy_table::{CellAlignment, Table};
use serde::Serialize;
use serde_json::json;

/// A fault in the arguments, which ends with exit code 2.
#[derive(Debug)]
pub(crate) struct Usage(pub(crate) String);

impl std::fmt::Display for Usage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Output {
    pub(crate) json: bool,
}

impl Output {
    /// Prints `value` as JSON, or else the text.
    pub(crate) fn show(self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        print(&if self.json { to_json(value)? } else { text() })
    }

    pub(crate) fn fail(self, error: &anyhow::Error) -> ExitCode {
        let errors: Vec<_> = match error.downcast_ref::<ConfigError>() {
            Some(error) => (error.all().iter())
                .map(
                    |one| json!({ "error": one.to_string(), "line": one.line(), "key": one.key() }),
                )
                .collect(),
            None => vec![
                json!({ "error": printable(&format!("{error:#}")), "line": null, "key": null }),
            ],
        };
        for message in errors.iter().filter_map(|one| one["error"].as_str()) {
            remark(AnsiColor::Red, "error", message);
        }
        if self.json {
            let mut report = errors[0].clone();
            report["errors"] = errors.into();
            let _ = self.show(&report, String::new);
        }
        ExitCode::from(if error.is::<Usage>() { 2 } else { 1 })
    }
}

/// JSON in which no character can command a terminal. Those that JSON itself lets through can only
/// be inside strings, where an escape means the same.
pub(crate) fn to_json(value: &impl Serialize) -> Result<String> {
    let mut safe = String::new();
    for c in serde_json::to_string_pretty(value)?.chars() {
        if c <= '~' || printable(c.encode_utf8(&mut [0; 4])).starts_with(c) {
            safe.push(c);
        } else {
            safe.push_str(&format!("\\u{:04x}", u32::from(c)));
        }
    }
    Ok(safe)
}

/// A reader that has seen enough, such as `head`, is no error.
pub(crate) fn print(text: &str) -> Result<()> {
    match writeln!(anstream::stdout(), "{}", text.trim_end()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Says something on standard error, apart from the result.
pub(crate) fn note(message: &str) {
    remark(AnsiColor::Cyan, "note", message);
}

fn remark(colour: AnsiColor, word: &str, message: &str) {
    let _ = writeln!(anstream::stderr(), "{}", tagged(colour, word, message));
}

pub(crate) fn tagged(colour: AnsiColor, word: &str, message: &str) -> String {
    let style = colour.on_default().bold();
    format!("{style}{word}:{style:#} {message}")
}

pub(crate) fn bold(text: &str) -> String {
    let style = Style::new().bold();
    format!("{style}{}{style:#}", printable(text))
}

/// Lays rows out in columns. A heading that starts with `>` puts its column to the right.
pub(crate) fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    lay_out(&headings, rows.into_iter().map(Vec::from))
}

/// [`table`], without the columns that are empty in every row.
pub(crate) fn sparse_table<const N: usize>(headings: [&str; N], rows: Vec<[String; N]>) -> String {
    let is_used = |&at: &usize| rows.is_empty() || rows.iter().any(|row| !row[at].is_empty());
    let used: Vec<_> = (0..N).filter(is_used).collect();
    let headings: Vec<_> = used.iter().map(|&at| headings[at]).collect();
    lay_out(&headings, rows.iter().map(|row| used.iter().map(|&at| row[at].clone()).collect()))
}

fn lay_out(headings: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(comfy_table::presets::NOTHING);
    table.add_row(headings.iter().map(|heading| heading.trim_start_matches('>')));
    table.add_rows(rows.map(|row| row.into_iter().map(|cell| printable(&cell))));
    for (column, heading) in table.column_iter_mut().zip(headings) {
        column.set_padding((0, 2));
        if heading.starts_with('>') {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    let text = table.trim_fmt();
    let (top, body) = text.split_once('\n').unwrap_or((&text, ""));
    format!("{}\n{body}\n", bold(top))
}

/// A time in about three figures and one unit.
pub(crate) fn brief(time: Duration) -> String {
    let units = [("d", 86_400.0), ("h", 3600.0), ("min", 60.0), ("s", 1.0), ("ms", 1e-3)];
    let seconds = time.as_secs_f64();
    let (unit, size) = units.into_iter().find(|(_, size)| seconds >= *size).unwrap_or(("us", 1e-6));
    match seconds / size {
        0.0 => "0".into(),
        value if value >= 100.0 => format!("{value:.0}{unit}"),
        value if value >= 10.0 => format!("{value:.1}{unit}"),
        value => format!("{value:.2}{unit}"),
    }
}

/// Rising numbers, with each run of three or more as a range.
pub(crate) fn ranges(numbers: &[usize]) -> String {
    let runs = numbers.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, _, .., last] => format!("{first}-{last}"),
        short => short.iter().map(usize::to_string).collect::<Vec<_>>().join(", "),
    });
    runs.collect::<Vec<_>>().join(", ")
}

/// The start of a text, made printable, in at most `width` columns.
pub(crate) fn shortened(text: &str, width: usize) -> String {
    console::truncate_str(&printable(text), width, "…").into_owned()
}

//! Times, names and messages, cut to fit the screen.

use std::time::Duration;

use brimful::printable;

use crate::output::{brief, shortened};

pub(super) fn time(seconds: f64) -> String {
    Duration::try_from_secs_f64(seconds).map_or_else(|_| "?".into(), brief)
}

/// The end of a path or a name, which is the part that tells it from others.
pub(super) fn tail(text: &str, width: usize) -> String {
    let backwards = shortened(&printable(text).chars().rev().collect::<String>(), width);
    backwards.chars().rev().collect()
}

/// Indented lines, broken at spaces.
pub(super) fn wrapped(text: &str) -> String {
    let (mut lines, mut width) = (String::from(" "), 1);
    for word in text.split(' ') {
        let length = 1 + console::measure_text_width(word);
        if width + length > 80 {
            lines.push_str("\n ");
            width = 1;
        }
        lines += &format!(" {word}");
        width += length;
    }
    lines + "\n"
}

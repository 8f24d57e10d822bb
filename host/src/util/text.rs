//! Text for messages.

/// Makes text safe for a terminal or a log line: control characters become escapes such as `\n`.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if c.is_control() || reorders {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

pub(crate) const NAME_RULE: &str = "must be 1 to 200 bytes, not blank, with no control characters";

/// Whether it keeps to [`NAME_RULE`]. Names end up in thread names, logs, metrics and stores.
pub(crate) fn is_name(text: &str) -> bool {
    !text.trim().is_empty() && text.len() <= 200 && printable(text) == text
}

/// The first `chars` characters of `text`, with a mark if there were more.
pub(crate) fn clipped(text: &str, chars: usize) -> String {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// The remedy for an unknown word: the nearest known one, or else all of them.
pub(crate) fn suggest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let typed = clipped(typed, 100);
    let known: Vec<&str> = known.into_iter().collect();
    let scored = known.iter().map(|word| (likeness(&typed, word), word));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, word)) if score >= 0.7 => format!("did you mean `{word}`?"),
        Some(_) => format!("choose from {}", clipped(&known.join(", "), 400)),
        None => "there are none to choose from".into(),
    }
}

/// From 0 to 1. A slip of the fingers or a word cut short scores high, and a word that only begins
/// the same way does not.
fn likeness(typed: &str, known: &str) -> f64 {
    let is_cut_short = typed.len() >= 3 && known.starts_with(typed);
    let score = strsim::normalized_damerau_levenshtein(typed, known);
    if is_cut_short { score.max(0.7) } else { score }
}

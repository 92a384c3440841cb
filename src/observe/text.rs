//! Words for people, in which nothing that a program supplied can act on a terminal.

use std::fmt::{self, Display, Write};
use std::time::Duration;

/// Whether a terminal would do anything but show `character`.
pub(super) fn is_unprintable(character: char) -> bool {
    !matches!(character, '"' | '\'' | '\\') && character.escape_debug().len() > 1
}

/// Shows text on one line, with escapes in place of what is unprintable.
pub(super) struct Plain<'a>(pub &'a str);

impl Display for Plain<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| match is_unprintable(character) {
            true => character.escape_debug().fmt(f),
            false => f.write_char(character),
        })
    }
}

pub(super) fn span(duration: Duration) -> impl Display {
    fmt::from_fn(move |f| match duration.as_secs() {
        0 => write!(f, "{} ms", duration.as_millis()),
        1..120 => write!(f, "{:.1} s", duration.as_secs_f64()),
        seconds => write!(f, "{} min {} s", seconds / 60, seconds % 60),
    })
}

pub(super) fn counted(count: usize, noun: &str) -> impl Display {
    fmt::from_fn(move |f| write!(f, "{count} {noun}{}", if count == 1 { "" } else { "s" }))
}

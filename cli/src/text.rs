//! Words for people. What comes from a file or another process never acts on the terminal.

/// `text` on one line, with escapes in place of what a terminal would not simply show.
pub fn plain(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            ' '..='~' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown
}

pub fn plain_lines(text: &str) -> String {
    text.lines().map(|line| plain(line) + "\n").collect()
}

pub fn span(microseconds: f64) -> String {
    match microseconds / 1e6 {
        seconds @ ..1.0 => format!("{:.0} ms", seconds * 1e3),
        seconds @ ..120.0 => format!("{seconds:.1} s"),
        seconds => format!("{:.0} min", seconds / 60.0),
    }
}

/// A thread, as dumps show it.
pub fn thread(id: u64, name: Option<&str>) -> String {
    name.map_or_else(|| format!("#{id}"), |name| format!("#{id} {name:?}"))
}

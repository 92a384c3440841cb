//! Writes JSON.
//!
//! serde_json cannot be a dependency of this crate: it implements `PartialEq<Value>` for the
//! integers, so `assert_eq!(bytes, [])` would stop compiling in programs that compile on std.

use std::fmt::{Display, Write};
use std::panic::Location;
use std::time::Duration;

use super::text::is_unprintable;

/// The version of the JSON in dumps and recordings. New fields do not change it.
pub(super) const FORMAT_VERSION: u32 = 1;

pub(super) trait Json {
    fn write(&self, out: &mut String);

    fn json(&self) -> String {
        let mut out = String::new();
        self.write(&mut out);
        out
    }
}

pub(super) struct Object<'a>(pub &'a [(&'static str, &'a dyn Json)]);

pub(super) struct Array<I>(pub I);

/// A value as the string that displays it.
pub(super) struct Shown<T>(pub T);

fn write_list<T>(
    out: &mut String,
    [open, close]: [char; 2],
    items: impl Iterator<Item = T>,
    write: impl Fn(T, &mut String),
) {
    out.push(open);
    for (index, item) in items.enumerate() {
        if index > 0 {
            out.push(',');
        }
        write(item, out);
    }
    out.push(close);
}

impl Json for Object<'_> {
    fn write(&self, out: &mut String) {
        write_list(out, ['{', '}'], self.0.iter(), |(key, value), out| {
            out.push('"');
            out.push_str(key);
            out.push_str("\":");
            value.write(out);
        });
    }
}

impl<I: Iterator<Item: Json> + Clone> Json for Array<I> {
    fn write(&self, out: &mut String) {
        write_list(out, ['[', ']'], self.0.clone(), |item, out| item.write(out));
    }
}

impl Json for str {
    fn write(&self, out: &mut String) {
        out.push('"');
        for character in self.chars() {
            match character {
                '"' | '\\' => out.extend(['\\', character]),
                ' '..='~' => out.push(character),
                _ if is_unprintable(character) => {
                    for unit in character.encode_utf16(&mut [0; 2]) {
                        let _ = write!(out, "\\u{unit:04x}");
                    }
                }
                _ => out.push(character),
            }
        }
        out.push('"');
    }
}

impl Json for String {
    fn write(&self, out: &mut String) {
        self.as_str().write(out);
    }
}

impl<T: Display> Json for Shown<T> {
    fn write(&self, out: &mut String) {
        self.0.to_string().write(out);
    }
}

impl Json for Location<'_> {
    fn write(&self, out: &mut String) {
        Shown(self).write(out);
    }
}

/// In microseconds.
impl Json for Duration {
    fn write(&self, out: &mut String) {
        u64::try_from(self.as_micros()).unwrap_or(u64::MAX).write(out);
    }
}

impl<T: Json> Json for Option<T> {
    fn write(&self, out: &mut String) {
        match self {
            Some(value) => value.write(out),
            None => out.push_str("null"),
        }
    }
}

impl<T: Json + ?Sized> Json for &T {
    fn write(&self, out: &mut String) {
        (**self).write(out);
    }
}

macro_rules! written_as_displayed {
    ($($type:ty),*) => {$(
        impl Json for $type {
            fn write(&self, out: &mut String) {
                let _ = write!(out, "{self}");
            }
        }
    )*};
}

written_as_displayed!(bool, i32, u32, u64, usize);

//! Turns addresses into functions, files and lines.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::{fmt, ptr};

use crate::observe::json::{Array, Json, Object, Shown};
use crate::observe::text::Plain;

/// The frames from here outwards only start the thread.
const START_MARKER: &str = "__rust_begin_short_backtrace";

const LIBRARY_CRATES: [&str; 6] = ["std::", "core::", "alloc::", "vstd::", "backtrace::", "__rust"];

/// One call in a [`Stack`]. An inlined call has a frame of its own, at its caller's address.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Frame {
    /// Where in the process's code it is.
    pub address: usize,
    /// Absent if the binary is stripped.
    pub function: Option<String>,
    /// Absent without debug information.
    pub file: Option<String>,
    /// Absent without debug information.
    pub line: Option<u32>,
    /// Whether it is in neither vstd, nor std, nor the C library.
    pub is_user: bool,
}

/// A thread's calls, the innermost first. Clones share them.
#[derive(Clone, Default)]
pub struct Stack(Arc<Calls>);

#[derive(Default)]
struct Calls {
    addresses: Box<[usize]>,
    frames: OnceLock<Vec<Frame>>,
}

/// Remembers each address, so that it is looked up once.
#[derive(Default)]
pub(in crate::observe) struct Symbols(HashMap<usize, Vec<Frame>>);

impl Stack {
    pub(in crate::observe) fn new(addresses: &[usize]) -> Stack {
        Stack(Arc::new(Calls { addresses: addresses.into(), frames: OnceLock::new() }))
    }

    pub(in crate::observe) fn addresses(&self) -> &[usize] {
        &self.0.addresses
    }

    /// The same for a stack and its clones, and for no other while they exist.
    pub(in crate::observe) fn key(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// The frames, down to the thread's closure. There are none if the stack could not be taken.
    /// The first call in a process reads the debug information, which takes a while.
    #[must_use]
    pub fn frames(&self) -> &[Frame] {
        self.resolve(&mut Symbols::default())
    }

    pub(in crate::observe) fn resolve(&self, symbols: &mut Symbols) -> &[Frame] {
        self.0.frames.get_or_init(|| {
            let mut frames_at = |&address: &usize| {
                symbols.0.entry(address).or_insert_with(|| look_up(address)).clone()
            };
            let is_start =
                |frame: &Frame| frame.function.as_ref().is_some_and(|it| it.contains(START_MARKER));
            let mut all = self.0.addresses.iter().flat_map(&mut frames_at).peekable();
            // Without debug information, a closure that was inlined there has no frame of its own.
            if let Some(start) = all.next_if(is_start) {
                let function = Some("{the thread's closure}".to_owned());
                return vec![Frame { function, is_user: true, ..start }];
            }
            all.take_while(|it| !is_start(it)).collect()
        })
    }
}

fn look_up(address: usize) -> Vec<Frame> {
    #[cfg(virtual_threads)]
    let is_user = !super::modules::is_system(address);
    #[cfg(not(virtual_threads))]
    let is_user = true;

    let unknown = Frame { address, function: None, file: None, line: None, is_user };
    let mut frames = Vec::new();
    backtrace::resolve(ptr::without_provenance_mut(address), |symbol| {
        let function = symbol.name().map(|name| without_type_arguments(&format!("{name:#}")));
        let file = symbol.filename().map(|file| file.to_string_lossy().into_owned());
        let is_user = is_user && !is_library(function.as_deref(), file.as_deref());
        frames.push(Frame { address, function, file, line: symbol.lineno(), is_user });
    });
    if frames.is_empty() { vec![unknown] } else { frames }
}

/// Symbols and line tables spell out type arguments, which can run to thousands of bytes.
fn without_type_arguments(name: &str) -> String {
    let (mut short, mut rest) = (String::new(), name);
    while let Some(at) = rest.find('<') {
        let (before, from) = rest.split_at(at);
        let owner = before.strip_suffix("::").unwrap_or(before);
        // Any other bracket opens the type that a method belongs to.
        let are_arguments = owner.ends_with(|it: char| it.is_alphanumeric() || "_}".contains(it))
            && !from.starts_with("<impl ");
        let (kept, next) = match after_brackets(from) {
            Some(after) if are_arguments => (owner, after),
            _ => rest.split_at(at + 1),
        };
        short += kept;
        rest = next;
    }
    short + rest
}

/// What follows the `>` that closes the `<` at the start of `text`.
fn after_brackets(text: &str) -> Option<&str> {
    let mut depth = 0;
    text.match_indices(['<', '>']).find_map(|(at, bracket)| {
        match bracket {
            "<" => depth += 1,
            _ if text[..at].ends_with('-') => {}
            _ => depth -= 1,
        }
        (depth == 0).then(|| &text[at + 1..])
    })
}

/// An inlined function may have no path in its name, and any function may have no file.
fn is_library(function: Option<&str>, file: Option<&str>) -> bool {
    let by_name = || {
        let path = function.unwrap_or_default().trim_start_matches(['<', '&']);
        LIBRARY_CRATES.iter().any(|prefix| path.starts_with(prefix))
    };
    let by_file = |file: &str| {
        file.starts_with(concat!(env!("CARGO_MANIFEST_DIR"), "/src/"))
            || file.starts_with("/rustc/")
            || ["/rustlib/src/", "/backtrace-"].iter().any(|it| file.contains(it))
    };
    file.is_some_and(by_file) || by_name()
}

impl fmt::Debug for Stack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.frames()).finish()
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.function {
            Some(function) => Plain(function).fmt(f)?,
            None => write!(f, "{:#x}", self.address)?,
        }
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, " ({}:{line})", Plain(file)),
            _ => Ok(()),
        }
    }
}

impl Json for Frame {
    fn write(&self, out: &mut String) {
        Object(&[
            ("address", &Shown(format_args!("{:#x}", self.address))),
            ("function", &self.function),
            ("file", &self.file),
            ("line", &self.line),
            ("user", &self.is_user),
        ])
        .write(out);
    }
}

impl Json for Stack {
    fn write(&self, out: &mut String) {
        Array(self.frames().iter()).write(out);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_lose_their_type_arguments_and_nothing_else() {
        for (name, short) in [
            ("app::serve", "app::serve"),
            ("app::serve::<app::main::{closure#0}>::{closure#1}", "app::serve::{closure#1}"),
            ("call<fn() -> u8, a::B<u8>>", "call"),
            ("{closure#0}<u8>", "{closure#0}"),
            ("<a::List<a::B<u8>> as a::Fill<u8>>::fill::<u8>", "<a::List as a::Fill>::fill"),
            ("<fn() -> u8 as a::Call<()>>::call", "<fn() -> u8 as a::Call>::call"),
            ("a::<impl a::Fill for [T]>::fill", "a::<impl a::Fill for [T]>::fill"),
            ("Point::operator<(Point)", "Point::operator<(Point)"),
        ] {
            assert_eq!(super::without_type_arguments(name), short);
        }
    }
}

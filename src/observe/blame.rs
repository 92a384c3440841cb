//! Picks the frames that the program's author can change, as opposed to those of its dependencies.

use super::stack::{Frame, Stack};

/// Where Cargo keeps the sources of dependencies, and where std's own were built.
const FETCHED: [&str; 4] = ["/registry/src/", "/git/checkouts/", "/vendor/", "/rust/deps/"];

/// The author's frames, the innermost first. If there are none, those of the dependencies.
pub(super) fn own_frames(stack: &Stack) -> Vec<&Frame> {
    let outside_std = || stack.frames().iter().filter(|frame| frame.is_user);
    let mut own: Vec<_> = outside_std().filter(|frame| has_own_source(frame)).collect();
    if own.is_empty() {
        // Without debug information there are only names. The thread began in its author's crate.
        let home = outside_std().rev().find_map(crate_of);
        own.extend(outside_std().skip_while(|frame| home.is_some() && crate_of(frame) != home));
    }
    own
}

fn has_own_source(frame: &Frame) -> bool {
    let file = frame.file.as_ref().map(|file| file.replace('\\', "/"));
    file.is_some_and(|file| !FETCHED.iter().any(|folder| file.contains(folder)))
}

fn crate_of(frame: &Frame) -> Option<&str> {
    Some(frame.function.as_ref()?.trim_start_matches(['<', '&']).split_once("::")?.0)
}

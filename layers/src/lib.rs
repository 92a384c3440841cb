//! Checks that no modules of a crate import each other, directly or in a circle, at any depth.
//!
//! It reads the source under every `cfg` at once, less test code, and reports:
//!
//! - a circle among files. A re-export counts as a use of what it names;
//! - a circle among a module's own file and its children, each taken with its whole subtree;
//! - a module that reaches part of an ancestor through that ancestor's `use`, which hides circles.
//!
//! It expands no macros and infers no types. Paths in a macro belong to the file where they are
//! written. A call of a method whose `impl` is apart from its type counts as an import of the
//! `impl`'s file, if it is made on `self` or by the type's name, or if no other type has one of its name.

mod circles;
mod imports;
mod source;

use std::collections::HashSet;
use std::path::Path;

/// Describes each problem in the crate at `package`, whose root is `src/lib.rs`.
///
/// With `prefixes`, such as `src/sync`, only imports among the files under them count.
///
/// # Errors
/// If a module's file cannot be read or parsed, or a prefix matches no file.
pub fn check(package: &Path, prefixes: &[String]) -> Result<Vec<String>, String> {
    let modules = source::read(package)?;
    let matches = |prefix: &String, module: &source::Module| module.file.starts_with(prefix);
    if let Some(prefix) = prefixes.iter().find(|p| !modules.iter().any(|m| matches(p, m))) {
        return Err(format!("no module's file is under {prefix}"));
    }
    let counts =
        |id: usize| prefixes.is_empty() || prefixes.iter().any(|p| matches(p, &modules[id]));

    let mut imports = imports::resolve(&modules);
    imports.retain(|import| counts(import.from) && counts(import.to));
    let mut problems = circles::find(&modules, &imports);
    let mut seen = HashSet::new();
    imports.retain(|import| import.hidden_by.is_some() && seen.insert((import.from, import.to)));
    problems.extend(imports.iter().filter_map(|import| {
        let ancestor = modules[import.hidden_by?].file.display();
        Some(format!("hidden by a `use` in {ancestor}:\n    {}", import.describe(&modules)))
    }));
    Ok(problems)
}

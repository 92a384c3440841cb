//! The check, on vstd and on small crates that each have one kind of circle.

use std::fs;
use std::path::Path;

use test_support::within_deadline;

fn try_check(files: &[(&str, &str)], prefixes: &[&str]) -> Result<Vec<String>, String> {
    let package = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let file = package.path().join("src").join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }
    let prefixes: Vec<_> = prefixes.iter().map(|&prefix| prefix.to_owned()).collect();
    within_deadline(|| layers::check(package.path(), &prefixes))
}

/// The first line of each problem.
fn headlines(files: &[(&str, &str)]) -> Vec<String> {
    let problems = try_check(files, &[]).unwrap();
    problems.iter().map(|problem| problem.lines().next().unwrap().to_owned()).collect()
}

/// Whether this source for `a` closes a circle with a `b` that uses it.
fn uses_b(a: &str) -> bool {
    let b = "use crate::a::A; pub struct B; pub fn f() {} macro_rules! m { () => {} } pub(crate) use m;";
    let c = "pub use crate::b::B as Renamed; pub use crate::b::*;";
    let files = [("lib.rs", "mod a; mod b; mod c;"), ("a.rs", a), ("b.rs", b), ("c.rs", c)];
    headlines(&files).iter().any(|line| line.contains("src/a.rs -> src/b.rs"))
}

#[test]
fn vstd_has_no_circles() {
    let package = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let problems = within_deadline(|| layers::check(&package, &[])).unwrap();
    assert!(problems.is_empty(), "\n{}", problems.join("\n\n"));
}

#[test]
fn a_circle_is_reported_with_the_file_and_line_of_each_import() {
    let files = [
        ("lib.rs", "mod a; mod b; mod c;"),
        ("a.rs", "pub struct A;\nuse crate::b::B;"),
        ("b.rs", "pub struct B;\n\nuse super::{\nc::C};"),
        ("c.rs", "pub struct C(crate::a::A);"),
    ];
    let expected = "circle of files: src/a.rs -> src/b.rs -> src/c.rs -> src/a.rs
    src/a.rs:2 uses crate::b::B from src/b.rs
    src/b.rs:4 uses super::c::C from src/c.rs
    src/c.rs:1 uses crate::a::A from src/a.rs";
    assert_eq!(try_check(&files, &[]).unwrap(), [expected]);
}

#[test]
fn every_way_to_name_an_item_counts() {
    for a in [
        "use crate::{b::{B as Other}};",
        "use crate::b::*;",
        "use crate::b::{self as other}; fn g() { other::f() }",
        "fn g() { use super::b; b::f() }",
        "fn g() -> Vec<self::super::b::B> {}",
        "fn g() { <crate::b::B as Default>::default(); }",
        "fn g() { crate::b::m!() }",
        "fn g() { assert!(matches!(1, x if crate::b::f())) }",
        "macro_rules! n { () => { $crate::b::f() } }",
        "macro_rules! n { () => { use crate::{b::{B}}; } }",
        "mod inner { use super::super::b::B; }",
        "use crate::b::DefinedByAMacro;",
        "use crate::c::Renamed;",
        "use crate::c::f;",
        "#[cfg(windows)] use crate::b::B;",
        "#[cfg(not(test))] use crate::b::B;",
        "#[cfg(any(test, windows))] use crate::b::B;",
    ] {
        assert!(uses_b(a), "{a}");
    }
}

#[test]
fn tests_docs_and_lookalikes_do_not_count() {
    for a in [
        "#[cfg(test)] mod tests { use crate::b::B; }",
        "#[cfg(test)] mod not_even_read;",
        "#[cfg(all(unix, test))] use crate::b::B;",
        "impl A { #[cfg(test)] fn g() { crate::b::f() } }",
        "fn g() { #[cfg(test)] crate::b::f(); }",
        "/// [`crate::b::B`]\npub struct A;",
        "use other::b::B; fn g(b: u8) { b; \"crate::b::B\"; }",
        "pub(in crate::b) struct A;",
    ] {
        assert!(!uses_b(a), "{a}");
    }
}

#[test]
fn a_child_may_use_its_parent_only_if_the_parent_does_not_use_it() {
    let with_parent =
        |a| headlines(&[("lib.rs", "mod a;"), ("a/mod.rs", a), ("a/x.rs", "use super::A;")]);
    assert!(with_parent("mod x; struct A;").is_empty());
    let circle = ["circle of files: src/a/mod.rs -> src/a/x.rs -> src/a/mod.rs"];
    assert_eq!(with_parent("mod x; struct A(x::X);"), circle);
    assert_eq!(with_parent("mod x; struct A; pub use x::X;"), circle);
}

#[test]
fn siblings_are_taken_with_their_subtrees() {
    let files = [
        ("lib.rs", "mod top;"),
        ("top.rs", "mod a; mod b;"),
        ("top/a/mod.rs", "mod x; mod y;"),
        ("top/a/x.rs", "use crate::top::b::B;"),
        ("top/a/y.rs", "pub struct Y;"),
        ("top/b.rs", "pub struct B(super::a::y::Y);"),
    ];
    assert_eq!(headlines(&files), ["circle of modules: top::a -> top::b -> top::a"]);
    assert_eq!(try_check(&files, &["src/top"]).unwrap().len(), 1);
    assert!(try_check(&files, &["src/top/a"]).unwrap().is_empty());
}

#[test]
fn every_choice_of_file_is_read() {
    for (usual, other) in [("usual", "other"), ("other", "usual")] {
        let root =
            r#"#[cfg_attr(windows, path = "other.rs")] mod usual; #[path = "x/y.rs"] mod b;"#;
        let files = [
            ("lib.rs", root),
            (&format!("{usual}.rs"), "pub struct A(crate::b::B);"),
            (&format!("{other}.rs"), "pub struct A;"),
            ("x/y.rs", "pub struct B(crate::usual::A);"),
        ];
        let circle = format!("circle of files: src/{usual}.rs -> src/x/y.rs -> src/{usual}.rs");
        assert_eq!(headlines(&files), [circle]);
    }
}

#[test]
fn a_sibling_is_not_reached_through_the_parent() {
    let with_child = |x| {
        let a = "mod x; mod y; pub use y::{Y, y}; pub use std::net::*;";
        let y = "pub struct Y; pub fn y() {}";
        let root = "mod a; use a::Y;";
        headlines(&[("lib.rs", root), ("a/mod.rs", a), ("a/x.rs", x), ("a/y.rs", y)])
    };
    for x in ["use super::Y; struct X(Y);", "struct X(crate::a::Y);", "fn f() { super::y() }"] {
        assert_eq!(with_child(x), ["hidden by a `use` in src/a/mod.rs:"], "{x}");
    }
    assert!(with_child("use super::y::Y; use super::Ipv4Addr;").is_empty());
}

#[test]
fn a_macro_in_scope_from_an_ancestor_is_imported() {
    let root = "macro_rules! up { () => { use crate::b::B; } } mod a; mod b;";
    let files = [("lib.rs", root), ("a.rs", "up!();"), ("b.rs", "use crate::a::A;")];
    assert_eq!(
        headlines(&files),
        ["circle of files: src/a.rs -> src/lib.rs -> src/b.rs -> src/a.rs"]
    );
}

#[test]
fn a_method_defined_apart_from_its_type_is_imported() {
    let is_circle = |body: &str| {
        let a = format!(
            "pub struct A; impl A {{ #[cfg(windows)] fn far() {{}} }} struct Z; impl Z {{ fn twin() {{}} }} impl A {{ fn f() {{ {body} }} }}"
        );
        let b = "impl crate::a::A { pub fn far(&self) {} pub fn twin(&self) {} fn len(&self) {} }";
        !headlines(&[("lib.rs", "mod a; mod b;"), ("a.rs", &a), ("b.rs", b)]).is_empty()
    };
    for body in ["a.far()", "assert!(a.far())", "self.twin()", "Self::twin(a)", "A::twin(a)"] {
        assert!(is_circle(body), "{body}");
    }
    for body in ["z.twin()", "Z::twin()", "list.len()", "assert!(a.far)"] {
        assert!(!is_circle(body), "{body}");
    }
}

#[test]
fn what_cannot_be_checked_is_an_error() {
    assert!(try_check(&[("lib.rs", "mod missing;")], &[]).unwrap_err().contains("src/missing"));
    assert!(try_check(&[("lib.rs", "fn (")], &[]).unwrap_err().contains("src/lib.rs"));
    assert!(try_check(&[("lib.rs", "")], &["src/typo"]).unwrap_err().contains("src/typo"));
}

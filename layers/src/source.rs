//! Reads what each module defines and mentions.

use std::collections::HashSet;
use std::fs;
use std::path::{Component, Path, PathBuf};

use proc_macro2::{Delimiter, Ident, TokenStream, TokenTree};
use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, Item, Lit, Meta, Token, UseTree, Visibility};

/// A module's index. The crate's root is 0.
pub type Id = usize;

/// A module with several files to choose from is several of these, with the same `path`.
#[derive(Default)]
pub struct Module {
    pub path: Vec<String>,
    pub parent: Option<Id>,
    pub children: Vec<(String, Id)>,
    /// Relative to the package.
    pub file: PathBuf,
    pub items: HashSet<String>,
    pub macros: HashSet<String>,
    pub uses: Vec<Use>,
    pub mentions: Vec<Mention>,
    pub methods: Vec<Method>,
    pub calls: Vec<Call>,
}

#[derive(Clone)]
pub struct Mention {
    pub path: Vec<String>,
    pub line: usize,
    pub is_macro: bool,
}

pub struct Use {
    /// `None` for a glob.
    pub alias: Option<String>,
    pub target: Mention,
    /// Inside a block, where other modules cannot see it.
    pub is_local: bool,
}

pub struct Method {
    pub name: String,
    /// The type, if the `impl` is inherent.
    pub owner: Option<Vec<String>>,
    /// How many segments of its module's path a caller's must share.
    pub privacy: usize,
}

pub struct Call {
    pub name: String,
    /// The type's name, where that is plain to see.
    pub owner: Option<String>,
    pub line: usize,
}

pub fn read(package: &Path) -> Result<Vec<Module>, String> {
    let mut reader = Reader { package, modules: Vec::new(), error: None, place: Place::default() };
    reader.file(Module { file: "src/lib.rs".into(), ..Module::default() }, "src".into());
    reader.error.map_or(Ok(reader.modules), Err)
}

struct Reader<'a> {
    package: &'a Path,
    modules: Vec<Module>,
    error: Option<String>,
    place: Place,
}

#[derive(Clone, Default)]
struct Place {
    module: Id,
    /// Where its children's files are.
    folder: PathBuf,
    /// What a `#[path]` is relative to.
    path_base: PathBuf,
    in_block: bool,
    self_type: Option<String>,
}

impl Reader<'_> {
    fn module(&mut self) -> &mut Module {
        &mut self.modules[self.place.module]
    }

    fn file(&mut self, module: Module, folder: PathBuf) {
        let text = fs::read_to_string(self.package.join(&module.file)).map_err(|e| e.to_string());
        match text.and_then(|text| syn::parse_file(&text).map_err(|e| e.to_string())) {
            Ok(file) if is_for_tests(&file.attrs) => {}
            Ok(file) => {
                let path_base = module.file.parent().expect("a file has a folder").to_owned();
                self.enter(module, folder, path_base, &file.items);
            }
            Err(error) => self.error = Some(format!("{}: {error}", module.file.display())),
        }
    }

    fn enter(&mut self, module: Module, folder: PathBuf, path_base: PathBuf, items: &[Item]) {
        let inner = Place { module: self.modules.len(), folder, path_base, ..Place::default() };
        if let (Some(parent), Some(name)) = (module.parent, module.path.last()) {
            self.modules[parent].children.push((name.clone(), inner.module));
        }
        self.modules.push(module);
        let outer = std::mem::replace(&mut self.place, inner);
        items.iter().for_each(|item| self.visit_item(item));
        self.place = outer;
    }

    fn use_tree(&mut self, tree: &UseTree, mut path: Vec<String>) {
        let (line, alias, last) = match tree {
            UseTree::Path(tree) => {
                path.push(name(&tree.ident));
                return self.use_tree(&tree.tree, path);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.use_tree(tree, path.clone()));
            }
            UseTree::Name(tree) => (line(&tree.ident), None, Some(&tree.ident)),
            UseTree::Rename(tree) => (line(&tree.ident), Some(&tree.rename), Some(&tree.ident)),
            UseTree::Glob(tree) => (tree.star_token.spans[0].start().line, None, None),
        };
        path.extend(last.map(name).filter(|last| last != "self"));
        let alias = alias.map(name).or_else(|| last.and(path.last().cloned()));
        let (target, is_local) = (Mention { path, line, is_macro: false }, self.place.in_block);
        self.module().uses.push(Use { alias, target, is_local });
    }

    fn mention(&mut self, path: Vec<String>, line: usize, is_macro: bool) {
        if let [.., owner, name] = &path[..] {
            let owner = if owner == "Self" { self.place.self_type.as_ref() } else { Some(owner) };
            if let Some(owner) = owner.cloned() {
                self.module().calls.push(Call { name: name.clone(), owner: Some(owner), line });
            }
        }
        self.module().mentions.push(Mention { path, line, is_macro });
    }

    fn call(&mut self, method: &Ident, is_on_self: bool) {
        let owner = self.place.self_type.clone().filter(|_| is_on_self);
        self.module().calls.push(Call { name: name(method), owner, line: line(method) });
    }

    /// Finds paths and calls in what need not be Rust. `prefix` is that of a `use` tree's braces.
    fn tokens(&mut self, tokens: TokenStream, prefix: &[String]) {
        use TokenTree::{Group, Ident, Punct};
        let tokens: Vec<_> = tokens.into_iter().collect();
        let is = |at: usize, c| matches!(tokens.get(at), Some(Punct(p)) if p.as_char() == c);
        let mut at = 0;
        while let Some(token) = tokens.get(at) {
            let follows = |back, c| at >= back && is(at - back, c);
            match token {
                Group(group) => self.tokens(group.stream(), &[]),
                Ident(first) if follows(1, '$') && first != "crate" => {}
                Ident(method) if follows(1, '.') && !follows(2, '.') => {
                    let is_on_self = at >= 2 && matches!(&tokens[at - 2], Ident(i) if i == "self");
                    if matches!(tokens.get(at + 1), Some(Group(_))) || is(at + 1, ':') {
                        self.call(method, is_on_self);
                    }
                }
                Ident(first) => {
                    let mut path = [prefix, &[name(first)]].concat();
                    while is(at + 1, ':') && is(at + 2, ':') {
                        at += 3;
                        match tokens.get(at) {
                            Some(Ident(next)) => path.push(name(next)),
                            Some(Group(tree)) if tree.delimiter() == Delimiter::Brace => {
                                self.tokens(tree.stream(), &path);
                            }
                            _ => {}
                        }
                    }
                    self.mention(path, line(first), is(at + 1, '!') && !is(at + 2, '='));
                }
                _ => {}
            }
            at += 1;
        }
    }

    fn privacy(&mut self, visibility: &Visibility) -> usize {
        let depth = self.module().path.len();
        match visibility {
            Visibility::Public(_) => 0,
            Visibility::Inherited => depth,
            Visibility::Restricted(to) => {
                segments(&to.path).iter().fold(depth, |depth, segment| match segment.as_str() {
                    "crate" => 0,
                    "self" => depth,
                    "super" => depth.saturating_sub(1),
                    _ => depth + 1,
                })
            }
        }
    }
}

/// Visits these kinds of node unless their attributes keep them for tests.
macro_rules! unless_for_tests {
    ($($visit:ident($node:ident)),*) => {$(
        fn $visit(&mut self, node: &syn::$node) {
            if !is_for_tests(&node.attrs) {
                visit::$visit(self, node);
            }
        }
    )*};
}

impl Visit<'_> for Reader<'_> {
    unless_for_tests! {
        visit_arm(Arm), visit_expr_block(ExprBlock), visit_expr_call(ExprCall), visit_expr_if(ExprIf),
        visit_field(Field), visit_field_value(FieldValue), visit_impl_item_const(ImplItemConst),
        visit_impl_item_fn(ImplItemFn), visit_local(Local), visit_stmt_macro(StmtMacro),
        visit_variant(Variant)
    }

    fn visit_item(&mut self, item: &Item) {
        let (attributes, defined) = match item {
            Item::Const(item) => (&item.attrs, Some(&item.ident)),
            Item::Enum(item) => (&item.attrs, Some(&item.ident)),
            Item::Fn(item) => (&item.attrs, Some(&item.sig.ident)),
            Item::Static(item) => (&item.attrs, Some(&item.ident)),
            Item::Struct(item) => (&item.attrs, Some(&item.ident)),
            Item::Trait(item) => (&item.attrs, Some(&item.ident)),
            Item::Type(item) => (&item.attrs, Some(&item.ident)),
            Item::Union(item) => (&item.attrs, Some(&item.ident)),
            Item::ForeignMod(item) => (&item.attrs, None),
            Item::Impl(item) => (&item.attrs, None),
            Item::Macro(item) => (&item.attrs, None),
            Item::Mod(item) => (&item.attrs, None),
            Item::Use(item) => (&item.attrs, None),
            _ => return visit::visit_item(self, item),
        };
        if is_for_tests(attributes) {
            return;
        }
        if !self.place.in_block {
            self.module().items.extend(defined.map(name));
        }
        if let Item::Macro(item) = item {
            self.module().macros.extend(item.ident.as_ref().map(name));
        }
        visit::visit_item(self, item);
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        let Place { module: parent, folder, path_base, .. } = self.place.clone();
        let name = name(&item.ident);
        let path = [&self.module().path[..], std::slice::from_ref(&name)].concat();
        let child =
            |file| Module { path: path.clone(), parent: Some(parent), file, ..<_>::default() };
        let folder = folder.join(&name);
        if let Some((_, items)) = &item.content {
            let module = child(self.module().file.clone());
            return self.enter(module, folder.clone(), folder, items);
        }

        let chosen: Vec<_> = item.attrs.iter().flat_map(|each| file_choices(&each.meta)).collect();
        for choice in &chosen {
            let file = normalise(&path_base.join(choice));
            let folder = file.parent().expect("a file has a folder").to_owned();
            self.file(child(file), folder);
        }
        if !item.attrs.iter().any(|attribute| attribute.path().is_ident("path")) {
            let flat = folder.with_extension("rs");
            let file = if self.package.join(&flat).exists() { flat } else { folder.join("mod.rs") };
            if chosen.is_empty() || self.package.join(&file).exists() {
                self.file(child(file), folder);
            }
        }
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.use_tree(&item.tree, item.leading_colon.iter().map(|_| String::new()).collect());
    }

    fn visit_item_impl(&mut self, item: &syn::ItemImpl) {
        let owner = match &*item.self_ty {
            syn::Type::Path(owner) => Some(segments(&owner.path)),
            _ => None,
        };
        for member in &item.items {
            if let syn::ImplItem::Fn(method) = member
                && !is_for_tests(&method.attrs)
            {
                let owner = owner.clone().filter(|_| item.trait_.is_none());
                let privacy = self.privacy(&method.vis);
                self.module().methods.push(Method {
                    name: name(&method.sig.ident),
                    owner,
                    privacy,
                });
            }
        }
        let outer = self.place.self_type.take();
        self.place.self_type = owner.and_then(|mut path| path.pop());
        visit::visit_item_impl(self, item);
        self.place.self_type = outer;
    }

    fn visit_block(&mut self, block: &syn::Block) {
        let outer = std::mem::replace(&mut self.place.in_block, true);
        visit::visit_block(self, block);
        self.place.in_block = outer;
    }

    fn visit_expr_method_call(&mut self, call: &syn::ExprMethodCall) {
        if !is_for_tests(&call.attrs) {
            let is_on_self = matches!(&*call.receiver, Expr::Path(p) if p.path.is_ident("self"));
            self.call(&call.method, is_on_self);
            visit::visit_expr_method_call(self, call);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if let (None, Some(first)) = (&path.leading_colon, path.segments.first()) {
            self.mention(segments(path), line(&first.ident), false);
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.mention(segments(&call.path), call.bang_token.spans[0].start().line, true);
        self.tokens(call.tokens.clone(), &[]);
    }

    fn visit_attribute(&mut self, _: &Attribute) {}

    fn visit_visibility(&mut self, _: &Visibility) {}
}

fn name(ident: &Ident) -> String {
    ident.to_string().trim_start_matches("r#").to_owned()
}

fn line(ident: &Ident) -> usize {
    ident.span().start().line
}

fn segments(path: &syn::Path) -> Vec<String> {
    path.segments.iter().map(|segment| name(&segment.ident)).collect()
}

fn normalise(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut path, part| {
        if part != Component::ParentDir || !path.pop() {
            path.push(part);
        }
        path
    })
}

/// The arguments of `meta`, if it is `name(...)`.
fn arguments(meta: &Meta, name: &str) -> Vec<Meta> {
    let list = meta.require_list().ok().filter(|list| list.path.is_ident(name));
    let parse = Punctuated::<Meta, Token![,]>::parse_terminated;
    list.and_then(|list| list.parse_args_with(parse).ok()).into_iter().flatten().collect()
}

fn file_choices(attribute: &Meta) -> Vec<String> {
    if let Meta::NameValue(pair) = attribute
        && pair.path.is_ident("path")
        && let Expr::Lit(syn::ExprLit { lit: Lit::Str(file), .. }) = &pair.value
    {
        return vec![file.value()];
    }
    match arguments(attribute, "cfg_attr").split_first() {
        Some((condition, rest)) if !needs_tests(condition) => {
            rest.iter().flat_map(file_choices).collect()
        }
        _ => Vec::new(),
    }
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| {
        attribute.path().is_ident("test")
            || arguments(&attribute.meta, "cfg").iter().any(needs_tests)
    })
}

fn needs_tests(condition: &Meta) -> bool {
    let any = arguments(condition, "any");
    condition.path().is_ident("test")
        || condition.path().is_ident("doctest")
        || arguments(condition, "all").iter().any(needs_tests)
        || (!any.is_empty() && any.iter().all(needs_tests))
}

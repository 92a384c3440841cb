//! Follows each mention to the module that defines it.

use std::collections::HashSet;
use std::iter;

use crate::source::{Id, Mention, Method, Module};

pub struct Import {
    pub from: Id,
    pub to: Id,
    /// The ancestor of both through whose `use` the one reaches the other.
    pub hidden_by: Option<Id>,
    line: usize,
    text: String,
}

impl Import {
    pub fn describe(&self, modules: &[Module]) -> String {
        let (from, to) = (modules[self.from].file.display(), modules[self.to].file.display());
        format!("{from}:{} uses {} from {to}", self.line, self.text)
    }
}

/// Every import between two files, once for each name.
pub fn resolve(modules: &[Module]) -> Vec<Import> {
    let mut resolver = Resolver { modules, open: Vec::new() };
    let mut imports = Vec::new();
    for (from, module) in modules.iter().enumerate() {
        for each in &module.uses {
            imports.extend(resolver.imports(
                from,
                &each.target,
                Want::Module,
                each.alias.is_none(),
            ));
        }
        for mention in &module.mentions {
            imports.extend(resolver.imports(from, mention, Want::Item, false));
        }
    }
    imports.extend(resolver.method_calls());

    let mut seen = HashSet::new();
    imports.retain(|import| {
        let name = import.text.rsplit("::").next().map(str::to_owned);
        modules[import.from].file != modules[import.to].file
            && seen.insert((import.from, import.to, import.hidden_by, name))
    });
    imports
}

/// Which to take, where a module and a function have the same name.
#[derive(Clone, Copy, PartialEq)]
enum Want {
    Module,
    Item,
}

#[derive(Clone)]
struct Found {
    /// The module itself, or the one that defines the item. `None` if it is another crate's.
    module: Option<Id>,
    is_module: bool,
    /// The modules whose `use` led here.
    through: Vec<Id>,
}

impl Found {
    const FOREIGN: Found = Found { module: None, is_module: false, through: Vec::new() };

    fn new(module: Id, is_module: bool) -> Found {
        Found { module: Some(module), is_module, through: Vec::new() }
    }
}

struct Resolver<'a> {
    modules: &'a [Module],
    /// The `use`s being followed, by module and index, since they can lead to each other.
    open: Vec<(Id, usize)>,
}

impl<'a> Resolver<'a> {
    fn ancestors(&self, module: Id) -> impl Iterator<Item = Id> + use<'a> {
        let modules = self.modules;
        iter::successors(Some(module), move |&id| modules[id].parent)
    }

    fn is_within(&self, module: Id, ancestor: Id) -> bool {
        self.ancestors(module).any(|id| id == ancestor)
    }

    fn imports(&mut self, from: Id, mention: &Mention, want: Want, is_glob: bool) -> Vec<Import> {
        let Mention { path, line, is_macro } = mention;
        let text = path.join("::") + if is_glob { "::*" } else { "" };
        let import =
            |to, hidden_by| Import { from, to, hidden_by, line: *line, text: text.clone() };
        let mut found = self.path(from, path, want);
        if let (true, [name]) = (is_macro, &path[..]) {
            let definer = self.ancestors(from).find(|&id| self.modules[id].macros.contains(name));
            found.extend(definer.map(|id| Found::new(id, false)));
        }

        let mut imports = Vec::new();
        // To name a module uses nothing yet.
        for found in found.into_iter().filter(|found| is_glob || !found.is_module) {
            let Some(to) = found.module else { continue };
            let (above, aside): (Vec<_>, Vec<_>) =
                found.through.iter().partition(|&&id| self.is_within(from, id));
            let hidden_by = above.into_iter().find(|&id: &Id| {
                let is_apart = |other: Id| self.modules[other].file != self.modules[id].file;
                is_apart(from) && is_apart(to) && self.is_within(to, id)
            });
            imports.push(import(to, hidden_by));
            imports.extend(aside.into_iter().map(|id| import(id, None)));
        }
        imports
    }

    fn path(&mut self, from: Id, path: &[String], want: Want) -> Vec<Found> {
        let mut places = vec![Found::new(from, true)];
        for (index, segment) in path.iter().enumerate() {
            let want = if index + 1 == path.len() { want } else { Want::Module };
            let mut next = Vec::new();
            for place in places {
                let (Some(module), true) = (place.module, place.is_module) else {
                    next.push(place);
                    continue;
                };
                let mut found = match segment.as_str() {
                    "crate" => vec![Found::new(0, true)],
                    "self" => vec![Found::new(module, true)],
                    "super" => {
                        Vec::from_iter(self.modules[module].parent.map(|id| Found::new(id, true)))
                    }
                    name => self.name(module, name, want, index == 0),
                };
                if found.is_empty() {
                    // What a module is not seen to define, a macro does, or a glob brings in.
                    let is_own = index > 0 && !self.has_foreign_glob(module);
                    found.push(if is_own { Found::new(module, false) } else { Found::FOREIGN });
                }
                for mut each in found {
                    each.through.splice(..0, place.through.iter().copied());
                    next.push(each);
                }
            }
            places = next;
        }
        places
    }

    fn name(&mut self, id: Id, name: &str, want: Want, is_inside: bool) -> Vec<Found> {
        let module = &self.modules[id];
        let children = module.children.iter().filter(|(child, _)| child == name);
        let mut found: Vec<_> = children.map(|&(_, child)| Found::new(child, true)).collect();
        if module.items.contains(name) || module.macros.contains(name) {
            found.push(Found::new(id, false));
        }
        let uses =
            || module.uses.iter().enumerate().filter(|(_, each)| is_inside || !each.is_local);
        for (index, each) in uses().filter(|(_, each)| each.alias.as_deref() == Some(name)) {
            found.extend(self.follow(id, index, |this| this.path(id, &each.target.path, want)));
        }
        if found.is_empty() {
            for (index, each) in uses().filter(|(_, each)| each.alias.is_none()) {
                found.extend(self.follow(id, index, |this| {
                    let sources = this.path(id, &each.target.path, Want::Module);
                    let sources = sources.into_iter().filter(|source| source.is_module);
                    let sources = sources.filter_map(|source| source.module);
                    sources.flat_map(|source| this.name(source, name, want, false)).collect()
                }));
            }
        }
        let is_wanted = |found: &Found| found.is_module == (want == Want::Module);
        if found.iter().any(is_wanted) {
            found.retain(is_wanted);
        }
        found
    }

    fn follow(
        &mut self,
        id: Id,
        index: usize,
        look: impl Fn(&mut Self) -> Vec<Found>,
    ) -> Vec<Found> {
        if self.open.contains(&(id, index)) {
            return Vec::new();
        }
        self.open.push((id, index));
        let mut found = look(self);
        self.open.pop();
        found.iter_mut().for_each(|found| found.through.insert(0, id));
        found
    }

    fn has_foreign_glob(&mut self, id: Id) -> bool {
        let globs =
            self.modules[id].uses.iter().enumerate().filter(|(_, each)| each.alias.is_none());
        globs.into_iter().any(|(index, each)| {
            let sources =
                self.follow(id, index, |this| this.path(id, &each.target.path, Want::Module));
            sources.iter().any(|source| source.module.is_none())
        })
    }

    /// Only an `impl` apart from its type matters: a caller already depends on the type's file,
    /// through whatever gave it the value.
    fn method_calls(&mut self) -> Vec<Import> {
        let modules = self.modules;
        let methods = || {
            modules
                .iter()
                .enumerate()
                .flat_map(|(id, m)| m.methods.iter().map(move |each| (id, each)))
        };
        let mut imports = Vec::new();
        for (to, Method { name, owner, privacy }) in methods() {
            let Some(owner) = owner else { continue };
            let homes = self.path(to, owner, Want::Item);
            if homes.iter().all(|home| home.module.is_none_or(|home| home == to)) {
                continue;
            }
            let is_same =
                |other: &Method| other.owner.as_ref().and_then(|it| it.last()) == owner.last();
            let is_unique = methods().all(|(_, other)| other.name != *name || is_same(other));
            let scope = &modules[to].path[..*privacy];
            for (from, caller) in modules.iter().enumerate() {
                let calls = caller.calls.iter().filter(|call| {
                    call.name == *name
                        && caller.path.starts_with(scope)
                        && call
                            .owner
                            .as_ref()
                            .map_or(is_unique, |named| Some(named) == owner.last())
                });
                imports.extend(calls.map(|call| {
                    let text = format!(".{name}()");
                    Import { from, to, hidden_by: None, line: call.line, text }
                }));
            }
        }
        imports
    }
}

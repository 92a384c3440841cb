//! Finds the circles that imports make.

use std::collections::{BTreeMap, VecDeque};

use crate::imports::Import;
use crate::source::{Id, Module};

/// The imports from each node to each other.
type Graph<'a> = BTreeMap<String, BTreeMap<String, Vec<&'a Import>>>;

pub fn find(modules: &[Module], imports: &[Import]) -> Vec<String> {
    let mut files = Graph::new();
    for import in imports {
        let file = |id: Id| modules[id].file.display().to_string();
        add(&mut files, file(import.from), file(import.to), import);
    }
    let mut problems = take_circles(&mut files, "files", modules);

    // Only what is left, so that no circle is reported twice.
    let mut levels = BTreeMap::<_, Graph>::new();
    for import in files.values().flat_map(BTreeMap::values).flatten() {
        let (from, to) = (file_module(modules, import.from), file_module(modules, import.to));
        let depth = from.iter().zip(to).take_while(|(a, b)| a == b).count();
        let node = |path: &[String]| match path.get(..=depth).unwrap_or(path) {
            [] => "crate".to_owned(),
            path => path.join("::"),
        };
        if from != to {
            add(levels.entry(&from[..depth]).or_default(), node(from), node(to), import);
        }
    }
    for level in levels.values_mut() {
        problems.extend(take_circles(level, "modules", modules));
    }
    problems
}

/// The path of the module that is the whole of `id`'s file.
fn file_module(modules: &[Module], id: Id) -> &[String] {
    match modules[id].parent {
        Some(parent) if modules[parent].file == modules[id].file => file_module(modules, parent),
        _ => &modules[id].path,
    }
}

fn add<'a>(graph: &mut Graph<'a>, from: String, to: String, import: &'a Import) {
    graph.entry(from).or_default().entry(to).or_default().push(import);
}

/// Describes the shortest circle and cuts its weakest link, until there are none. It lists that
/// link's imports first and in full, and one import for each other link.
fn take_circles(graph: &mut Graph, kind: &str, modules: &[Module]) -> Vec<String> {
    let mut problems = Vec::new();
    // Cutting a link makes no circle, so a node that is in none need not be tried again.
    let mut suspects: Vec<_> = graph.keys().cloned().collect();
    loop {
        let mut circles = Vec::new();
        suspects.retain(|start| shortest_circle(graph, start).map(|it| circles.push(it)).is_some());
        let Some(mut circle) = circles.into_iter().min_by_key(Vec::len) else { return problems };
        let link =
            |circle: &[String], at: usize| &graph[&circle[at]][&circle[(at + 1) % circle.len()]];
        let weakest = (0..circle.len()).min_by_key(|&at| link(&circle, at).len());
        circle.rotate_left(weakest.expect("a circle has links"));

        let mut text = format!("circle of {kind}: {} -> {}", circle.join(" -> "), circle[0]);
        let others = (1..circle.len()).map(|at| &link(&circle, at)[0]);
        for import in link(&circle, 0).iter().chain(others) {
            text += &format!("\n    {}", import.describe(modules));
        }
        problems.push(text);
        graph.get_mut(&circle[0]).expect("it is in a circle").remove(&circle[1]);
    }
}

fn shortest_circle(graph: &Graph, start: &String) -> Option<Vec<String>> {
    let mut reached_from = BTreeMap::new();
    let mut queue = VecDeque::from([start]);
    while let Some(node) = queue.pop_front() {
        for next in graph.get(node).into_iter().flat_map(BTreeMap::keys) {
            if next == start {
                let back =
                    std::iter::successors(Some(node), |node| reached_from.get(node).copied());
                let mut circle: Vec<_> = back.cloned().collect();
                circle.reverse();
                return Some(circle);
            }
            reached_from.entry(next).or_insert_with(|| {
                queue.push_back(next);
                node
            });
        }
    }
    None
}

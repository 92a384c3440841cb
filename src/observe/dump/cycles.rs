//! Finds cycles in a graph.

#[derive(Clone, Copy)]
enum Visit {
    Pending,
    /// At this depth of the path that is being followed.
    OnPath(usize),
    Done,
}

/// Cycles among `0..nodes` that share no node, and leave none among the rest. A loop, since a chain
/// can be as long as there are threads.
pub(super) fn disjoint<I: Iterator<Item = usize>>(
    nodes: usize,
    successors: impl Fn(usize) -> I,
) -> Vec<Vec<usize>> {
    let (mut visits, mut cycles) = (vec![Visit::Pending; nodes], Vec::new());
    let (mut roots, mut path) = (0..nodes, Vec::<(usize, I)>::new());
    loop {
        let next = match path.last_mut() {
            Some((_, rest)) => rest.next(),
            None if roots.is_empty() => return cycles,
            None => roots.next(),
        };
        let finished = match next.map(|node| (node, visits[node])) {
            Some((node, Visit::Pending)) => {
                visits[node] = Visit::OnPath(path.len());
                path.push((node, successors(node)));
                continue;
            }
            Some((_, Visit::Done)) => continue,
            Some((_, Visit::OnPath(depth))) => {
                cycles.push(path[depth..].iter().map(|(node, _)| *node).collect());
                depth
            }
            None => path.len() - 1,
        };
        path.drain(finished..).for_each(|(node, _)| visits[node] = Visit::Done);
    }
}

#[cfg(test)]
mod tests {
    use super::disjoint;

    #[test]
    fn tails_and_dead_ends_are_in_no_cycle() {
        let graph: [&[usize]; 8] = [&[1], &[2, 3, 6], &[], &[4], &[3], &[5], &[1], &[4]];
        let cycles = disjoint(graph.len(), |node| graph[node].iter().copied());
        assert_eq!(cycles, [vec![3, 4], vec![1, 6], vec![5]]);
    }

    #[test]
    fn a_cycle_may_be_long() {
        let cycles = disjoint(500_000, |node| [(node + 1) % 500_000].into_iter());
        assert!(cycles.len() == 1 && cycles[0].iter().copied().eq(0..500_000));
    }
}

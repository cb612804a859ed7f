//! Pairs the steps of two trees by their content, since parallel calls begin and end in any order.

use std::{
    collections::{HashMap, VecDeque},
    hash::Hash,
    sync::Arc,
};

use llm_do_host::project::{
    RuntimeEvent,
    events::{RunId, StepOrRequest},
};

use super::tree::{Node, Part, ROOT, Tree};

/// A step of one of the two tasks.
pub(crate) struct Side {
    pub(crate) run: RunId,
    pub(crate) id: Option<StepOrRequest>,
    pub(crate) label: String,
}

/// A step that is not the same in both tasks. Each pair has the earlier task's part first.
pub(crate) struct Difference {
    /// How many steps are the same between the difference before and this one.
    pub(crate) same_before: usize,
    /// The labels of the steps that lead to it.
    pub(crate) path: Vec<String>,
    pub(crate) sides: [Option<Side>; 2],
    /// The texts that differ, under their headings.
    pub(crate) parts: Vec<(&'static str, [Arc<str>; 2])>,
    /// For a step that only one task has: how many steps are under it.
    pub(crate) steps_under: usize,
}

/// The differences of two tasks. A step's input comes before those under it, and its result after
/// them, so a cause comes before its effects.
#[derive(Default)]
pub(crate) struct Comparison {
    pub(crate) differences: Vec<Difference>,
    /// How many steps are the same after the last of them.
    pub(crate) same_after: usize,
}

impl Comparison {
    pub(crate) fn of(before: &[RuntimeEvent], after: &[RuntimeEvent]) -> Self {
        let trees = [Tree::of(before), Tree::of(after)];
        let mut comparison = Self::default();
        let roots = trees.each_ref().map(|tree| tree.nodes.get(ROOT));
        comparison.compare(&trees, roots, &mut Vec::new());
        comparison
    }

    fn compare(&mut self, trees: &[Tree; 2], nodes: [Option<&Node>; 2], path: &mut Vec<String>) {
        let opening = differing(nodes.map(|node| node.map_or(&[][..], |node| &node.opening)));
        let closing = differing(nodes.map(|node| node.map_or(&[][..], |node| &node.closing)));
        let [Some(before), Some(after)] = nodes else {
            let sizes = trees.iter().zip(nodes).filter_map(|(tree, it)| Some(tree.size_under(it?)));
            return self.add(nodes, path, [opening, closing].concat(), sizes.sum());
        };
        self.same_after += usize::from(opening.is_empty() && closing.is_empty());
        if before.children.is_empty() && after.children.is_empty() {
            return self.add(nodes, path, [opening, closing].concat(), 0);
        }
        self.add(nodes, path, opening, 0);
        path.push(after.label.clone());
        let children = |side: usize, node: &Node| -> Vec<&Node> {
            node.children.iter().map(|&child| &trees[side].nodes[child]).collect()
        };
        for pair in pairs(&children(0, before), &children(1, after)) {
            self.compare(trees, pair, path);
        }
        path.pop();
        self.add(nodes, path, closing, 0);
    }

    fn add(
        &mut self,
        nodes: [Option<&Node>; 2],
        path: &[String],
        parts: Vec<(&'static str, [Arc<str>; 2])>,
        steps_under: usize,
    ) {
        if parts.is_empty() && nodes[0].is_some() == nodes[1].is_some() {
            return;
        }
        let side =
            |node: &Node| Side { run: node.run.clone(), id: node.id, label: node.label.clone() };
        self.differences.push(Difference {
            same_before: std::mem::take(&mut self.same_after),
            path: path.to_vec(),
            sides: nodes.map(|node| node.map(side)),
            parts,
            steps_under,
        });
    }
}

/// The headings whose texts differ. One that a side lacks has no text there.
fn differing(sides: [&[Part]; 2]) -> Vec<(&'static str, [Arc<str>; 2])> {
    let mut found: Vec<(&'static str, [Arc<str>; 2])> = Vec::new();
    for &(heading, _) in sides.into_iter().flatten() {
        let texts = sides.map(|parts| {
            let part = parts.iter().find(|(own, _)| *own == heading);
            part.map(|(_, text)| text.clone()).unwrap_or_default()
        });
        if texts[0] != texts[1] && found.iter().all(|(own, _)| *own != heading) {
            found.push((heading, texts));
        }
    }
    found
}

/// Pairs siblings that have the same content, and then those of the same kind that are left. The
/// pairs are in the order of `after`, and a step that only `before` has follows the one that it
/// followed there.
fn pairs<'a>(before: &[&'a Node], after: &[&'a Node]) -> Vec<[Option<&'a Node>; 2]> {
    let mut matching =
        Matching { partners: vec![None; after.len()], is_taken: vec![false; before.len()] };
    matching.add(before, after, |node| (&node.kind, &node.content));
    matching.add(before, after, |node| &node.kind);
    let Matching { partners, is_taken } = &matching;
    let alone_from = |start: usize| {
        (start..before.len()).take_while(|&at| !is_taken[at]).map(|at| [Some(before[at]), None])
    };
    let mut pairs: Vec<_> = alone_from(0).collect();
    for (&node, &partner) in after.iter().zip(partners) {
        pairs.push([partner.map(|at| before[at]), Some(node)]);
        pairs.extend(partner.into_iter().flat_map(|at| alone_from(at + 1)));
    }
    pairs
}

struct Matching {
    /// For each node of the later task, the place of its counterpart in the earlier one.
    partners: Vec<Option<usize>>,
    is_taken: Vec<bool>,
}

impl Matching {
    /// Pairs the nodes that are still alone and have equal keys, in their order.
    fn add<'a, K: Eq + Hash>(
        &mut self,
        before: &[&'a Node],
        after: &[&'a Node],
        key: impl Fn(&'a Node) -> K,
    ) {
        let mut free: HashMap<K, VecDeque<usize>> = HashMap::new();
        for (at, node) in before.iter().enumerate().filter(|(at, _)| !self.is_taken[*at]) {
            free.entry(key(node)).or_default().push_back(at);
        }
        for (node, partner) in after.iter().zip(&mut self.partners) {
            if partner.is_none()
                && let Some(at) = free.get_mut(&key(node)).and_then(VecDeque::pop_front)
            {
                (*partner, self.is_taken[at]) = (Some(at), true);
            }
        }
    }
}

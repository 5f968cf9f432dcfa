//! RFC 6962 Merkle trees, for the log and for each sealed batch.

mod growth;

use std::ops::Range;

use crate::Digest;
pub use growth::{consistency_path, extends, gaps, includes_all};

pub fn leaf_hash(bytes: &[u8]) -> Digest {
    Digest::of_parts(&[&[0], bytes])
}

pub fn node_hash(left: &Digest, right: &Digest) -> Digest {
    Digest::of_parts(&[&[1], &left.0, &right.0])
}

pub fn root(leaves: impl IntoIterator<Item = Digest>) -> Digest {
    let mut frontier = Frontier::default();
    leaves.into_iter().for_each(|leaf| frontier.push(leaf, |_, _| ()));
    frontier.root()
}

/// The right edge of a tree: enough to append to it and to name its root, in logarithmic space.
#[derive(Clone, Debug, Default)]
pub struct Frontier {
    size: u64,
    peaks: Vec<Digest>,
}

impl Frontier {
    /// Rebuilds the frontier of a stored tree from the roots of its complete subtrees.
    pub fn load<E>(leaves: Range<u64>, subtree: impl FnMut(Range<u64>) -> Result<Digest, E>) -> Result<Self, E> {
        let size = leaves.end - leaves.start;
        let mut start = leaves.start;
        let widths = (0..u64::BITS).rev().map(|level| 1 << level).filter(|width| size & width != 0);
        let ranges = widths.map(|width| {
            start += width;
            start - width..start
        });
        Ok(Self { size, peaks: ranges.map(subtree).collect::<Result<_, _>>()? })
    }

    /// Adds a leaf, and reports the height and root of each subtree that it completes.
    pub fn push(&mut self, leaf: Digest, mut completed: impl FnMut(u32, Digest)) {
        let mut hash = leaf;
        for height in 1..=self.size.trailing_ones() {
            let Some(left) = self.peaks.pop() else { break };
            hash = node_hash(&left, &hash);
            completed(height, hash);
        }
        self.peaks.push(hash);
        self.size += 1;
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn root(&self) -> Digest {
        self.peaks
            .iter()
            .rev()
            .copied()
            .reduce(|right, left| node_hash(&left, &right))
            .unwrap_or_else(|| Digest::of([]))
    }
}

/// The subtrees whose roots prove leaf `index` in a tree of `size` leaves, from its sibling upward.
pub fn inclusion_path(index: u64, size: u64) -> Vec<Range<u64>> {
    let (mut path, mut tree) = (Vec::new(), 0..size);
    while tree.end - tree.start > 1 {
        let (left, right) = halves(&tree);
        let sibling;
        (tree, sibling) = if index < left.end { (left, right) } else { (right, left) };
        path.push(sibling);
    }
    path.reverse();
    path
}

/// The inclusion proof of one leaf among leaves that are all at hand.
pub fn prove(index: u64, leaves: &[Digest]) -> Vec<Digest> {
    let subtree = |range: Range<u64>| root(leaves.iter().take(range.end as usize).skip(range.start as usize).copied());
    inclusion_path(index, leaves.len() as u64).into_iter().map(subtree).collect()
}

#[must_use]
pub fn includes(root: &Digest, size: u64, index: u64, leaf: Digest, proof: &[Digest]) -> bool {
    let path = inclusion_path(index, size);
    let climb = |hash, (range, sibling): (&Range<u64>, _)| {
        if range.start > index { node_hash(&hash, sibling) } else { node_hash(sibling, &hash) }
    };
    index < size && path.len() == proof.len() && path.iter().zip(proof).fold(leaf, climb) == *root
}

/// The two subtrees of a tree of at least two leaves.
fn halves(tree: &Range<u64>) -> (Range<u64>, Range<u64>) {
    let split = tree.start + (1 << (tree.end - tree.start - 1).ilog2());
    (tree.start..split, split..tree.end)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn leaves(count: u64) -> Vec<Digest> {
        (0..count).map(|n| leaf_hash(&n.to_be_bytes())).collect()
    }

    /// The recursive definition, as RFC 6962 section 2.1 gives it.
    fn defined_root(leaves: &[Digest]) -> Digest {
        match leaves {
            [] => Digest::of([]),
            [leaf] => *leaf,
            _ => {
                let (left, right) = leaves.split_at(leaves.len().next_power_of_two() / 2);
                node_hash(&defined_root(left), &defined_root(right))
            }
        }
    }

    #[test]
    fn frontier_follows_the_definition_and_reloads() {
        for size in 0..70 {
            let leaves = leaves(size);
            assert_eq!(root(leaves.clone()), defined_root(&leaves));
            let stored =
                |range: Range<u64>| Ok::<_, ()>(defined_root(&leaves[range.start as usize..range.end as usize]));
            assert_eq!(Frontier::load(0..size, stored).unwrap().root(), defined_root(&leaves));
        }
    }

    #[test]
    fn proof_holds_for_its_own_leaf_and_place_alone() {
        for size in 1..20 {
            let leaves = leaves(size);
            let root = defined_root(&leaves);
            for index in 0..size {
                let (leaf, proof) = (leaves[index as usize], prove(index, &leaves));
                for claimed in 0..=size {
                    assert_eq!(includes(&root, size, claimed, leaf, &proof), claimed == index);
                }
                assert!(!includes(&root, size, index, leaf_hash(b"other"), &proof));
                assert!(!includes(&root, size, index, leaf, &[&proof[..], &[root]].concat()));
            }
        }
    }
}

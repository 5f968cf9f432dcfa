//! The proofs that witnesses ask for: that a tree extends an earlier one, and that it holds many leaves at once.

use std::ops::Range;

use super::{halves, node_hash};
use crate::Digest;

/// The subtrees whose roots prove that a tree of `size` leaves extends its first `old` (RFC 6962, section 2.1.2).
pub fn consistency_path(old: u64, size: u64) -> Vec<Range<u64>> {
    if old == 0 || old > size {
        return Vec::new();
    }
    let (mut path, mut tree) = (Vec::new(), 0..size);
    while tree.end > old {
        let (left, right) = halves(&tree);
        let sibling;
        (tree, sibling) = if old <= left.end { (left, right) } else { (right, left) };
        path.push(sibling);
    }
    // The verifier has the old root already.
    path.extend((tree.start > 0).then_some(tree));
    path.reverse();
    path
}

#[must_use]
pub fn extends(root: &Digest, size: u64, old_root: &Digest, old: u64, proof: &[Digest]) -> bool {
    let path = consistency_path(old, size);
    if old > size || path.len() != proof.len() {
        return false;
    }
    if old == 0 {
        return *old_root == super::root([]) && (size > 0 || root == old_root);
    }
    let climb = |(then, now), (range, hash): (&Range<u64>, &Digest)| match range.end.cmp(&old) {
        std::cmp::Ordering::Equal => (*hash, *hash),
        std::cmp::Ordering::Less => (node_hash(hash, &then), node_hash(hash, &now)),
        std::cmp::Ordering::Greater => (then, node_hash(&now, hash)),
    };
    path.iter().zip(proof).fold((*old_root, *old_root), climb) == (*old_root, *root)
}

/// The largest subtrees that hold none of the sorted `indexes`, from left to right. Their roots prove all those leaves.
pub fn gaps(indexes: &[u64], size: u64) -> Vec<Range<u64>> {
    fn walk(tree: Range<u64>, indexes: &[u64], gaps: &mut Vec<Range<u64>>) {
        if indexes.is_empty() {
            gaps.push(tree);
        } else if tree.end - tree.start > 1 {
            let (left, right) = halves(&tree);
            let (before, after) = indexes.split_at(indexes.partition_point(|&index| index < left.end));
            walk(left, before, gaps);
            walk(right, after, gaps);
        }
    }
    let mut gaps = Vec::new();
    walk(0..size, indexes, &mut gaps);
    gaps
}

/// `leaves` are sorted by index, and `proof` holds the roots of their [`gaps`].
#[must_use]
pub fn includes_all(root: &Digest, size: u64, leaves: &[(u64, Digest)], proof: &[Digest]) -> bool {
    fn walk(tree: Range<u64>, leaves: &[(u64, Digest)], proof: &mut &[Digest]) -> Option<Digest> {
        match (leaves, tree.end - tree.start) {
            ([], _) => proof.split_off_first().copied(),
            ([(index, leaf)], 1) if *index == tree.start => Some(*leaf),
            (_, 0 | 1) => None,
            _ => {
                let (left, right) = halves(&tree);
                let (before, after) = leaves.split_at(leaves.partition_point(|(index, _)| *index < left.end));
                Some(node_hash(&walk(left, before, proof)?, &walk(right, after, proof)?))
            }
        }
    }
    let mut rest = proof;
    walk(0..size, leaves, &mut rest) == Some(*root) && rest.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::merkle::{leaf_hash, root};

    fn subtree(leaves: Range<u64>) -> Digest {
        root(leaves.map(|n| leaf_hash(&n.to_be_bytes())))
    }

    #[test]
    fn consistency_proof_satisfies_an_independent_verifier_and_holds_only_unaltered() {
        let (theirs, other) = (|digest: &Digest| tlog_tiles::Hash(digest.0), leaf_hash(b"other"));
        for (old, size) in (1..=40).flat_map(|size| (1..=size).map(move |old| (old, size))) {
            let (then, now) = (subtree(0..old), subtree(0..size));
            let proof: Vec<_> = consistency_path(old, size).into_iter().map(subtree).collect();
            tlog_tiles::check_tree(&proof.iter().map(theirs).collect(), size, theirs(&now), old, theirs(&then))
                .unwrap();
            assert!(extends(&now, size, &then, old, &proof));
            assert!(!extends(&other, size, &then, old, &proof) && !extends(&now, size, &other, old, &proof));
            assert!(!extends(&now, size, &then, old, &[&proof[..], &[other]].concat()));
            assert_eq!(extends(&then, old, &now, size, &[]), old == size);
            for place in 0..proof.len() {
                let mut altered = proof.clone();
                altered[place] = other;
                assert!(!extends(&now, size, &then, old, &altered));
            }
        }
        assert!(extends(&other, 5, &root([]), 0, &[]) && !extends(&other, 0, &root([]), 0, &[]));
    }

    #[test]
    fn one_proof_holds_for_any_set_of_leaves_and_for_no_other_leaf() {
        for (set, size) in (1..9).flat_map(|size| (1..1 << size).map(move |set| (set, size))) {
            let indexes: Vec<u64> = (0..size).filter(|index| set >> index & 1 == 1).collect();
            let leaves: Vec<_> = indexes.iter().map(|&index| (index, subtree(index..index + 1))).collect();
            let (root, proof) = (subtree(0..size), gaps(&indexes, size).into_iter().map(subtree).collect::<Vec<_>>());
            assert!(includes_all(&root, size, &leaves, &proof));
            for place in 0..leaves.len() {
                let mut altered = leaves.clone();
                altered[place].1 = leaf_hash(b"other");
                assert!(!includes_all(&root, size, &altered, &proof));
            }
        }
    }
}

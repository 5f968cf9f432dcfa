//! Checks many seals of few keys. It accepts exactly what [`PublicKey::signed`] accepts, each signature by itself.
//!
//! Nearly all the cost of Ed25519's equation `R = sB - kA` is in its two multiplications. A table of the multiples of
//! `B`, and one of each key `A`, turn those into 64 additions. Nothing here is secret, so timing does not matter.

use std::{
    collections::{BTreeMap, VecDeque},
    iter::successors,
    sync::{Arc, LazyLock, Mutex, PoisonError},
};

use curve25519_dalek::{
    EdwardsPoint, Scalar, constants::ED25519_BASEPOINT_POINT, edwards::CompressedEdwardsY, traits::Identity as _,
};
use sha2::{Digest as _, Sha512};

use crate::key::{PublicKey, Purpose, Signature};

/// A table costs about as much as this many plain checks.
const WORTH_A_TABLE: usize = 32;
/// Each takes 1.3 MB.
const TABLES: usize = 8;

static BASE: LazyLock<Multiples> = LazyLock::new(|| Multiples::of(ED25519_BASEPOINT_POINT));

pub struct Question<'a> {
    pub key: PublicKey,
    pub seal: &'a [u8],
    pub signature: Signature,
}

/// The tables of the latest keys.
#[derive(Default)]
pub struct Signatures(Mutex<VecDeque<(PublicKey, Arc<Multiples>)>>);

/// Row `i` holds the point times `n * 256^i`, for each byte `n`.
struct Multiples(Vec<Vec<EdwardsPoint>>);

impl Signatures {
    /// Whether each seal is signed.
    pub fn answer(&self, questions: &[Question]) -> Vec<bool> {
        let (mut answers, mut by_key) = (vec![false; questions.len()], BTreeMap::<_, Vec<_>>::new());
        questions.iter().zip(&mut answers).for_each(|pair| by_key.entry(pair.0.key).or_default().push(pair));
        for (key, asked) in by_key {
            let Some(table) = (asked.len() >= WORTH_A_TABLE).then(|| self.table(key)).flatten() else {
                for (question, answer) in asked {
                    *answer = key.signed(Purpose::Seal, question.seal, &question.signature);
                }
                continue;
            };
            let solved = asked.into_iter().filter_map(|pair| Some((pair.0.solve(&table)?, pair)));
            let (points, asked): (Vec<_>, Vec<_>) = solved.unzip();
            for (point, (question, answer)) in EdwardsPoint::compress_batch_alloc(&points).iter().zip(asked) {
                *answer = question.signature.0.starts_with(point.as_bytes());
            }
        }
        answers
    }

    /// `None` for a key that can sign nothing.
    fn table(&self, key: PublicKey) -> Option<Arc<Multiples>> {
        let mut tables = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, table)) = tables.iter().find(|(known, _)| *known == key) {
            return Some(table.clone());
        }
        let point = CompressedEdwardsY(key.0).decompress().filter(|point| !point.is_small_order())?;
        let table = Arc::new(Multiples::of(-point));
        tables.truncate(TABLES - 1);
        tables.push_front((key, table.clone()));
        Some(table)
    }
}

impl Question<'_> {
    /// The `R` that the signature must have, unless it fails a strict check already.
    fn solve(&self, minus_key: &Multiples) -> Option<EdwardsPoint> {
        let (r, s) = self.signature.0.split_at(32);
        let s = Scalar::from_canonical_bytes(s.try_into().ok()?).into_option()?;
        let hash = Sha512::new().chain_update(r).chain_update(self.key.0).chain_update(Purpose::Seal.tagged(self.seal));
        let k = Scalar::from_bytes_mod_order_wide(&hash.finalize().into());
        Some(BASE.times(&s) + minus_key.times(&k)).filter(|point| !point.is_small_order())
    }
}

impl Multiples {
    fn of(mut unit: EdwardsPoint) -> Self {
        let row = |_| {
            let mut multiples = successors(Some(EdwardsPoint::identity()), move |point| Some(point + unit));
            let mut row = Vec::with_capacity(256);
            row.extend(multiples.by_ref().take(256));
            unit = multiples.next().unwrap_or_default();
            row
        };
        Self((0..32).map(row).collect())
    }

    fn times(&self, scalar: &Scalar) -> EdwardsPoint {
        self.0.iter().zip(scalar.as_bytes()).filter_map(|(row, &byte)| row.get(usize::from(byte))).sum()
    }
}

#[cfg(test)]
mod tests {
    use curve25519_dalek::constants::EIGHT_TORSION;

    use super::*;

    const SEAL: &[u8] = b"{}";

    /// Signs as RFC 8032 does, but for any key and any `R`.
    fn sign(secret: Scalar, key: PublicKey, nonce: Scalar, twist: EdwardsPoint) -> Signature {
        let r = (EdwardsPoint::mul_base(&nonce) + twist).compress().0;
        let k = Sha512::digest([&r, &key.0, &Purpose::Seal.tagged(SEAL)[..]].concat());
        let s = nonce + Scalar::from_bytes_mod_order_wide(&k.into()) * secret;
        Signature([r, s.to_bytes()].concat().try_into().unwrap())
    }

    /// The same signature with the group's order added to `s`.
    fn unreduced(Signature(mut bytes): Signature) -> Signature {
        let mut carry = 1;
        for (byte, order) in bytes[32..].iter_mut().zip((-Scalar::ONE).to_bytes()) {
            carry += u16::from(*byte) + u16::from(order);
            (*byte, carry) = (carry as u8, carry >> 8);
        }
        Signature(bytes)
    }

    #[test]
    fn tables_accept_exactly_what_the_strict_check_accepts() {
        let (secret, plain) = (Scalar::from(7919u64).invert(), EIGHT_TORSION[0]);
        // An ordinary key, one with a part of small order, and two of small order.
        let keys =
            [(secret, plain), (secret, EIGHT_TORSION[1]), (Scalar::ZERO, plain), (Scalar::ZERO, EIGHT_TORSION[4])];
        let mut questions = Vec::new();
        for (secret, twist) in keys {
            let key = PublicKey((EdwardsPoint::mul_base(&secret) + twist).compress().0);
            let nonces = (0..8u64).map(|nonce| Scalar::from(nonce) * Scalar::from(31u64).invert());
            let mut signatures: Vec<_> =
                nonces.flat_map(|nonce| EIGHT_TORSION.map(|twist| sign(secret, key, nonce, twist))).collect();
            let good = sign(secret, key, Scalar::ONE, plain);
            signatures.push(unreduced(good));
            signatures.extend((0..64).map(|place| {
                let mut changed = good;
                changed.0[place] ^= 0x80;
                changed
            }));
            questions.extend(signatures.into_iter().map(|signature| Question { key, seal: SEAL, signature }));
        }
        let strict: Vec<_> = questions.iter().map(|q| q.key.signed(Purpose::Seal, q.seal, &q.signature)).collect();
        assert!(strict.iter().filter(|&&signed| signed).count() > 7);
        let signatures = Signatures::default();
        assert_eq!(signatures.answer(&questions), strict);
        assert_eq!(signatures.0.lock().unwrap().len(), 2);
    }
}

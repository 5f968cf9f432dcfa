//! The actions whose answers have not reached their callers, in a file of fixed size that outlives this process.
//!
//! The file is never flushed: it is for a crash of the Observer, and a key covers a crash of the machine.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read as _},
    os::unix::fs::{FileExt as _, OpenOptionsExt as _},
    path::Path,
};

use interlock_core::{ActionId, Digest, Millis, limits::UNANSWERED_MS};
use interlock_runtime::{fresh, server::Hangup};

/// Half of a salted digest.
pub type Tag = [u8; 16];
/// An agent, and its tool and arguments.
pub type Call = (Tag, Tag);

/// The agent, the call, the action, and half a tag for the retry key with the time.
type Row = [Tag; 4];
const ROW_BYTES: usize = size_of::<Row>();

pub struct Slots {
    file: File,
    /// The file's first row holds it.
    salt: Tag,
    taken: BTreeMap<(Call, ActionId), Slot>,
    free: Vec<usize>,
}

struct Slot {
    place: usize,
    /// Stands for the retry key of the latest caller. Zero if it had none.
    key: u64,
    asked: Millis,
    callers: Vec<Hangup>,
}

impl Slot {
    fn is_awaited(&self) -> bool {
        self.callers.iter().any(|caller| !caller.has_happened())
    }

    fn is_stale(&self, now: Millis) -> bool {
        now.saturating_sub(self.asked) >= UNANSWERED_MS
    }
}

impl Slots {
    pub fn open(path: &Path, capacity: usize) -> io::Result<Self> {
        let mut file = File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)?;
        let (mut bytes, size) = (Vec::new(), (capacity + 1) * ROW_BYTES);
        file.by_ref().take(size as u64).read_to_end(&mut bytes)?;
        if bytes.len() < size {
            bytes = fresh::random::<16>().into();
            bytes.resize(size, 0);
            // Writing all of it takes the room now, before the disk can fill.
            file.write_all_at(&bytes, 0)?;
        }
        let salt = bytes.first_chunk().copied().unwrap_or_default();
        let mut slots = Self { file, salt, taken: BTreeMap::new(), free: Vec::new() };
        let rows: &[Row] = bytes.as_chunks().0.as_chunks().0;
        for (place, &[agent, call, action, rest]) in rows.iter().enumerate().skip(1).rev() {
            let rest = u128::from_be_bytes(rest);
            let slot = Slot { place, key: (rest >> 64) as u64, asked: rest as u64, callers: Vec::new() };
            match rest {
                0 => slots.free.push(place),
                _ => drop(slots.taken.insert(((agent, call), ActionId::from_bytes(action)), slot)),
            }
        }
        Ok(slots)
    }

    /// The caller keeps the parts' boundaries unambiguous.
    pub fn tag(&self, head: &str, rest: &[u8]) -> Tag {
        Digest::of_parts(&[&self.salt, head.as_bytes(), b"\n", rest]).0.first_chunk().copied().unwrap_or_default()
    }

    /// The action that was asked for with this retry key, or else the oldest that nobody waits for; and which it is.
    pub fn find(&self, call: Call, key: u64, now: Millis) -> Option<(ActionId, bool)> {
        let alike = self.taken.range((call, ActionId::nil())..=(call, ActionId::max()));
        let found = alike.filter(|(_, slot)| !slot.is_stale(now)).filter_map(|(&(_, action), slot)| {
            let is_own = key != 0 && slot.key == key;
            (is_own || !slot.is_awaited()).then_some((action, is_own))
        });
        found.min_by_key(|&(_, is_own)| !is_own)
    }

    pub fn call_of(&self, agent: Tag, action: ActionId) -> Option<Call> {
        let own = self.taken.range(((agent, Tag::default()), ActionId::nil())..).map(|(name, _)| *name);
        own.take_while(|(call, _)| call.0 == agent).find(|(_, id)| *id == action).map(|(call, _)| call)
    }

    pub fn hold(&mut self, call: Call, action: ActionId, key: u64, caller: &Hangup, now: Millis) -> io::Result<()> {
        let place = match self.taken.get(&(call, action)) {
            Some(slot) => slot.place,
            None => self.vacancy(now)?,
        };
        let slot = self.taken.entry((call, action)).or_insert(Slot { place, key, asked: now, callers: Vec::new() });
        (slot.key, slot.asked) = (key, now);
        slot.callers.retain(|caller| !caller.has_happened());
        slot.callers.push(caller.clone());
        self.write(
            place,
            [call.0, call.1, action.into_bytes(), (u128::from(key) << 64 | u128::from(now)).to_be_bytes()],
        )
    }

    /// Says whether another caller still waits.
    pub fn leave(&mut self, call: Call, action: ActionId, caller: &Hangup) -> bool {
        self.taken.get_mut(&(call, action)).is_some_and(|slot| {
            slot.callers.retain(|other| other != caller);
            slot.is_awaited()
        })
    }

    pub fn clear(&mut self, call: Call, action: ActionId) {
        let Some(Slot { place, .. }) = self.taken.remove(&(call, action)) else { return };
        self.free.push(place);
        // At worst, after a restart, one repeat is given this answer again.
        drop(self.write(place, Row::default()));
    }

    /// Wipes the notes that no repeat can use any more, so that none outlives an erasure for long.
    pub fn wipe_stale(&mut self, now: Millis) {
        let stale = self.taken.iter().filter(|(_, slot)| slot.is_stale(now) && !slot.is_awaited());
        stale
            .map(|(name, _)| *name)
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|(call, action)| self.clear(call, action));
    }

    /// When all are taken, the stale ones go, or else the older half of those of the agent that has left the most.
    fn vacancy(&mut self, now: Millis) -> io::Result<usize> {
        if self.free.is_empty() {
            let mut left = BTreeMap::<_, Vec<_>>::new();
            for (&(call, action), slot) in self.taken.iter().filter(|(_, slot)| !slot.is_awaited()) {
                left.entry((!slot.is_stale(now)).then_some(call.0)).or_default().push((slot.asked, call, action));
            }
            let evicted = left.remove(&None).unwrap_or_else(|| {
                let mut most = left.into_values().max_by_key(Vec::len).unwrap_or_default();
                most.sort_unstable();
                most.truncate(most.len().div_ceil(2));
                most
            });
            evicted.into_iter().for_each(|(_, call, action)| self.clear(call, action));
        }
        self.free.pop().ok_or_else(|| io::Error::other("too many calls are in flight"))
    }

    fn write(&self, place: usize, row: Row) -> io::Result<()> {
        self.file.write_all_at(row.as_flattened(), (place * ROW_BYTES) as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALICE: Call = ([1; 16], [2; 16]);
    const BOB: Call = ([3; 16], [2; 16]);

    #[test]
    fn slot_outlives_the_process_until_it_is_cleared_or_stale() {
        let dir = tempfile::tempdir().unwrap();
        let open = || Slots::open(&dir.path().join("slots"), 4).unwrap();
        let ([first, second], (_line, caller)) = ([1, 2].map(ActionId::from_u128), Hangup::new());
        let mut slots = open();
        slots.hold(ALICE, first, 0, &caller, 1).unwrap();
        slots.hold(ALICE, second, 7, &caller, 1).unwrap();
        assert_eq!(slots.find(ALICE, 0, 1), None);

        assert_eq!(open().tag("a", b"b"), slots.tag("a", b"b"));
        assert_eq!(open().find(ALICE, 8, UNANSWERED_MS), Some((first, false)));
        assert_eq!(open().find(ALICE, 7, 1), Some((second, true)));
        assert_eq!((open().find(BOB, 7, 1), open().find(ALICE, 7, UNANSWERED_MS + 1)), (None, None));
        slots.clear(ALICE, first);
        assert_eq!(open().find(ALICE, 0, 1), Some((second, false)));
    }

    #[test]
    fn stale_note_is_wiped_from_the_file_and_a_live_one_is_kept() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("slots");
        let (mut slots, gone) = (Slots::open(&path, 4).unwrap(), Hangup::new().1);
        slots.hold(ALICE, ActionId::from_u128(1), 0, &gone, 1).unwrap();
        slots.hold(BOB, ActionId::from_u128(2), 0, &gone, 2).unwrap();
        slots.wipe_stale(UNANSWERED_MS + 1);
        let bytes = std::fs::read(path).unwrap();
        assert_eq!([ALICE, BOB].map(|call| bytes.as_chunks().0.contains(&call.0)), [false, true]);
    }

    #[test]
    fn agent_that_keeps_hanging_up_pushes_out_only_its_own() {
        let dir = tempfile::tempdir().unwrap();
        let (mut slots, gone) = (Slots::open(&dir.path().join("slots"), 4).unwrap(), Hangup::new().1);
        for time in 1..20 {
            let call = if time == 1 { BOB } else { ALICE };
            slots.hold(call, ActionId::from_u128(time.into()), 0, &gone, time).unwrap();
        }
        assert_eq!(slots.find(BOB, 0, 20), Some((ActionId::from_u128(1), false)));
    }
}

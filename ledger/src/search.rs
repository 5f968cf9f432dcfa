//! The filtered tail.
//!
//! An action can come to match only at its decision. Its earlier records then show with that one, so each record has
//! one [`Place`] in a tail, whenever that is read and however often it is resumed.

use std::{
    collections::{HashMap, hash_map},
    ops::Range,
    sync::Arc,
};

use futures_util::{Stream, StreamExt as _, stream};
use interlock_core::{ActionId, Digest, Millis, Rejection, entry::Entry, limits::BATCH_BYTES};
use interlock_proto::{Found, FoundEntry, Place, SearchRequest};
use tokio::sync::watch;
use tonic::Status;

use crate::{
    reader::Pool,
    store::{Result, Store, Stored},
    terms::{BLOCK_ENTRIES, Field, sieve, terms},
};

struct Search {
    /// An action must have one of the values of each field.
    wanted: Vec<(Field, Vec<String>)>,
    since: Millis,
}

/// The first page is empty, and says where the tail starts. Each further one is read when the caller has taken the last.
pub async fn pages(
    request: SearchRequest,
    origin: String,
    tree: watch::Receiver<(u64, Digest)>,
    readers: Arc<Pool>,
) -> Result<impl Stream<Item = Result<Found, Status>> + use<>, Status> {
    let SearchRequest {
        tenants,
        agents,
        tools,
        decisions,
        rules,
        since,
        until,
        from,
        last,
        follow,
        before,
        origin: asked,
    } = request;
    let (size, from) = (tree.borrow().0, from.unwrap_or_default());
    if !asked.is_empty() && asked != origin {
        return Err(Status::failed_precondition(format!(
            "the cursor is of the log {asked}, and this is {origin}: another ledger, or one that was restored; \
             start again with --since or --from, and a new cursor"
        )));
    }
    if from.at > size {
        return Err(Status::out_of_range(format!("the ledger has {size} entries, so it cannot resume at {}", from.at)));
    }
    let fields = [Field::Tenant, Field::Agent, Field::Tool, Field::Decision, Field::Rule];
    let wanted = fields.into_iter().zip([tenants, agents, tools, decisions, rules]);
    let search = Arc::new(Search { wanted: wanted.filter(|(_, values)| !values.is_empty()).collect(), since });
    let times = move |store: &Store| {
        Ok((first_since(store, since, size)?, until.map_or(Ok(size), |until| first_since(store, until, size))?))
    };
    let (first, end) = readers.read(times).await?;
    let end = end.min(before.unwrap_or(end));
    let mut start = if first > from.at { Place { at: first, index: 0 } } else { from };
    let mut read = None;
    if let Some(count) = last {
        (start, read) = search.last(&readers, start.at..end, count).await?;
    }
    let opening = Found { entries: Vec::new(), next: Some(start), origin };
    let read = read.filter(|entries| !entries.is_empty()).map(|entries| {
        start = Place { at: end, index: 0 };
        Found { entries, next: Some(start), origin: String::new() }
    });

    let end = if follow && until.or(before).is_none() { u64::MAX } else { end };
    let rest =
        stream::try_unfold((start, tree, readers, search), move |(next, mut tree, readers, search)| async move {
            if next.at >= end {
                return Ok(None);
            }
            let durable = tree.wait_for(|&(size, _)| size > next.at).await.map_err(crate::service::stopping)?.0;
            let (this, range) = (search.clone(), next.at..durable.min(end));
            let (mut entries, read) = readers.read(move |store| this.step(store, range, false)).await?;
            entries.retain(|entry| entry.place.is_some_and(|place| (place.at, place.index) >= (next.at, next.index)));
            let next = Place { at: read.end, index: 0 };
            Ok(Some((Found { entries, next: Some(next), origin: String::new() }, (next, tree, readers, search))))
        });
    Ok(stream::iter([opening].into_iter().chain(read).map(Ok)).chain(rest))
}

impl Search {
    /// The place from which `count` records follow, or all that there are. Also those records, if they fit a page.
    async fn last(
        self: &Arc<Self>,
        readers: &Arc<Pool>,
        mut range: Range<u64>,
        mut count: u64,
    ) -> Result<(Place, Option<Vec<FoundEntry>>), Status> {
        let (mut start, mut kept, mut bytes) =
            (Place { at: range.end.max(range.start), index: 0 }, Some(Vec::new()), 0);
        while count > 0 && !range.is_empty() {
            let (this, rest) = (self.clone(), range.clone());
            let (entries, read) = readers.read(move |store| this.step(store, rest, true)).await?;
            for entry in entries.into_iter().rev().take(count as usize) {
                (start, count, bytes) = (entry.place.unwrap_or(start), count - 1, bytes + entry.line.len());
                kept = kept.filter(|_| bytes <= BATCH_BYTES && !entry.line.is_empty());
                if let Some(kept) = &mut kept {
                    kept.push(entry);
                }
            }
            range.end = read.start;
        }
        Ok((start, kept.map(|kept| kept.into_iter().rev().collect())))
    }

    /// Reads the first block of `range` that can hold a match, or else the last. Returns the entries that it covered too.
    fn step(&self, store: &Store, range: Range<u64>, last: bool) -> Result<(Vec<FoundEntry>, Range<u64>)> {
        // A block has no row if it is not full yet, or if the index of an older ledger has yet to reach it.
        let full = range.start / BLOCK_ENTRIES..range.end / BLOCK_ENTRIES;
        let indexed = store.first_block()?.unwrap_or(full.end).clamp(full.start, full.end)..full.end;
        let (mut old, new) =
            (full.start..indexed.start, (!range.end.is_multiple_of(BLOCK_ENTRIES)).then_some(full.end));
        let block = match if last { (new, old.next_back()) } else { (old.next(), new) } {
            (Some(nearest), _) => Some(nearest),
            (None, farthest) => store.find_block(indexed, last, sieve(&self.wanted))?.or(farthest),
        };
        let Some(first) = block.map(|block| block * BLOCK_ENTRIES) else { return Ok((Vec::new(), range)) };
        let read = range.start.max(first)..range.end.min(first + BLOCK_ENTRIES);
        let (mut found, mut actions, mut next) = (Vec::new(), HashMap::new(), read.start);
        loop {
            for line in store.page(next..read.end)? {
                self.visit(store, next..read.end, line, &mut actions, &mut found)?;
                next += 1;
            }
            // What goes to the caller stays near a batch's size, however long the lines are.
            if next == read.end || !last {
                return Ok((found, read.start..next));
            }
            found.iter_mut().for_each(|entry| entry.line = String::new());
        }
    }

    fn visit(
        &self,
        store: &Store,
        Range { start: at, end }: Range<u64>,
        line: String,
        actions: &mut HashMap<ActionId, Option<(u64, Stored)>>,
        found: &mut Vec<FoundEntry>,
    ) -> Result<()> {
        let entry = Entry::parse(line.as_bytes())?;
        let Some(record) = entry.record()?.filter(|_| entry.time >= self.since) else { return Ok(()) };
        let bare = |index, line| FoundEntry { line, place: Some(Place { at, index }), ..FoundEntry::default() };
        let Some(id) = record.action() else {
            found.extend(self.wanted.is_empty().then(|| bare(at, line)));
            return Ok(());
        };
        let matched = match actions.entry(id) {
            hash_map::Entry::Occupied(known) => known.into_mut(),
            hash_map::Entry::Vacant(new) => new.insert(self.matched(store, id, end)?),
        };
        let Some((first, Stored { action, entries })) = matched.as_ref().filter(|(first, _)| *first <= at) else {
            return Ok(());
        };
        let owned = |index, line| FoundEntry {
            tenant: action.tenant.to_string(),
            agent: action.agent.to_string(),
            tool: action.tool.as_deref().unwrap_or_default().into(),
            ..bare(index, line)
        };
        for &earlier in entries.iter().take_while(|&&earlier| *first == at && earlier < at) {
            found.push(owned(earlier, store.line(earlier)?));
        }
        found.push(owned(at, line));
        Ok(())
    }

    /// The action and the entry with which it came to match, if that is before `end`.
    fn matched(&self, store: &Store, id: ActionId, end: u64) -> Result<Option<(u64, Stored)>> {
        let stored = store.action(id)?.ok_or(Rejection::UnknownAction)?;
        let mut unmet = Vec::new();
        for (field, values) in &self.wanted {
            let name = match field {
                Field::Tenant => Some(&stored.action.tenant),
                Field::Agent => Some(&stored.action.agent),
                Field::Tool => stored.action.tool.as_ref(),
                Field::Decision | Field::Rule => {
                    unmet.push((field, values));
                    continue;
                }
            };
            if !values.iter().any(|value| Some(&**value) == name.map(|name| &**name)) {
                return Ok(None);
            }
        }
        // An intent has neither a verdict nor rules.
        let intents = usize::from(!unmet.is_empty() && stored.action.tool.is_some());
        for &index in stored.entries.iter().skip(intents).take_while(|&&index| index < end) {
            if !unmet.is_empty() {
                let line = store.line(index)?;
                // Most lines need no parsing. An escape could hide a term, and a refusal does not spell its verdict.
                let is_spelled = unmet.iter().flat_map(|(_, values)| *values).any(|value| line.contains(value));
                let may_meet = is_spelled || line.contains('\\') || stored.action.tool.is_none();
                let record = if may_meet { Entry::parse(line.as_bytes())?.record()? } else { None };
                for (said, term) in record.iter().flat_map(terms) {
                    unmet.retain(|&(field, values)| *field != said || !values.iter().any(|value| value == term));
                }
            }
            if unmet.is_empty() {
                return Ok(Some((index, stored)));
            }
        }
        Ok(None)
    }
}

/// The first entry that is not from before `time`. The Ledger's time never goes back.
fn first_since(store: &Store, time: Millis, size: u64) -> Result<u64> {
    let mut range = 0..if time == 0 { 0 } else { size };
    while !range.is_empty() {
        let middle = range.start.midpoint(range.end);
        match Entry::parse(store.line(middle)?.as_bytes())?.time < time {
            true => range.start = middle + 1,
            false => range.end = middle,
        }
    }
    Ok(range.start)
}

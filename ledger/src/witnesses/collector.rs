//! Asks the outside witnesses to cosign checkpoints (C2SP `tlog-witness`). Nothing waits for it.

use std::{
    convert::Infallible,
    fs::{self, File},
    io::{self, Write as _},
    os::unix::fs::OpenOptionsExt as _,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use interlock_core::{checkpoint::Note, json, limits::COSIGN_INTERVAL_MS};
use interlock_proto::{WitnessReport, WitnessStanding};
use interlock_runtime::{batch::offload, home::OutsideWitness, metrics, node::Node, outbound::http_client};
use reqwest::Client;

use super::submit::submit;
use crate::service::Service;

pub struct Collector {
    witnesses: Vec<OutsideWitness>,
    file: PathBuf,
    state: Mutex<State>,
}

struct State {
    /// Newest first: for each set of witnesses, the latest checkpoint that they have all cosigned.
    notes: Vec<Cosigned>,
    /// In the order of the witnesses.
    standings: Vec<Standing>,
}

struct Cosigned {
    note: Note,
    /// One bit for each witness.
    signers: u32,
}

#[derive(Clone, Default)]
struct Standing {
    /// The size that the witness has, as far as we know.
    old: u64,
    /// When it was first asked for a cosignature that it has not given.
    asked: Option<Instant>,
    problem: String,
}

impl Collector {
    /// Takes up the cosignatures of earlier runs. If those are lost, the witnesses give new ones.
    pub fn open(node: &Node) -> Self {
        let (witnesses, file) = (node.config.witnesses.clone(), node.home.database().with_extension("cosigned"));
        let saved: Vec<String> = serde_json::from_slice(&fs::read(&file).unwrap_or_default()).unwrap_or_default();
        let mut state = State { notes: Vec::new(), standings: vec![Standing::default(); witnesses.len()] };
        let notes = saved.into_iter().rev().filter_map(|text| Note::new(text).ok());
        for note in notes.filter(|note| note.claim.origin == node.config.origin) {
            let signed = witnesses.iter().enumerate().filter(|(_, witness)| witness.key.has_cosigned(&note.text));
            state.add(Cosigned { signers: signed.map(|(place, _)| 1 << place).sum(), note });
        }
        Self { witnesses, file, state: state.into() }
    }

    /// Each round offers one checkpoint to all the witnesses, so that it gathers all their cosignatures.
    pub async fn run(self: Arc<Self>, service: Arc<Service>) -> Infallible {
        let clients: Vec<_> = self.witnesses.iter().map(|witness| http_client(witness.is_https())).collect();
        while !clients.is_empty() {
            if let Ok(note) = Note::new(service.checkpoint().1) {
                let asking = clients.iter().zip(&self.witnesses).enumerate();
                let asking =
                    asking.map(|(place, (client, witness))| self.collect(&service, place, witness, client, &note));
                if join_all(asking).await.contains(&true) {
                    let collector = self.clone();
                    let saved = offload(usize::MAX, move || collector.save()).await;
                    saved.unwrap_or_else(|cause| tracing::debug!("cannot save the cosignatures: {cause}"));
                }
            }
            self.report(service.writer.published.tree.borrow().0).witnesses.iter().for_each(metrics::witness);
            tokio::time::sleep(Duration::from_millis(COSIGN_INTERVAL_MS)).await;
        }
        std::future::pending().await
    }

    /// How things stand with a ledger of `size` entries.
    pub fn report(&self, size: u64) -> WitnessReport {
        let state = self.state();
        let witnesses = self.witnesses.iter().zip(&state.standings).enumerate().map(|(place, (witness, standing))| {
            let cosigned = state.latest_of(place).map_or(0, |note| note.claim.size);
            WitnessStanding {
                name: witness.key.name().into(),
                cosigned,
                lag_entries: size.saturating_sub(cosigned),
                lag_seconds: standing.asked.map_or(0, |asked| asked.elapsed().as_secs()),
                problem: standing.problem.clone(),
            }
        });
        WitnessReport { witnesses: witnesses.collect(), notes: state.texts() }
    }

    /// Says whether it got a new cosignature.
    async fn collect(
        &self,
        service: &Service,
        place: usize,
        witness: &OutsideWitness,
        client: &Result<Client, String>,
        note: &Note,
    ) -> bool {
        if self.state().latest_of(place).is_some_and(|latest| latest.claim == note.claim) {
            return false;
        }
        let Some(mut old) = self.state().standings.get_mut(place).map(Standing::ask) else { return false };
        let answer = async { submit(service, witness, client.as_ref()?, &mut old, note).await }.await;
        let (mut state, problem) = (self.state(), answer.clone().err().unwrap_or_default());
        if let Some(standing) = state.standings.get_mut(place) {
            if !problem.is_empty() && problem != standing.problem {
                tracing::warn!("the witness {} does not cosign: {problem}", witness.key.name());
            }
            *standing = Standing { old, asked: standing.asked.filter(|_| answer.is_err()), problem };
        }
        let Ok(line) = answer else { return false };
        let so_far = state.notes.first().filter(|newest| newest.note.claim == note.claim);
        let (mut note, signers) = so_far.map_or((note.clone(), 0), |so_far| (so_far.note.clone(), so_far.signers));
        note.text += &format!("{line}\n");
        state.add(Cosigned { note, signers: signers | 1 << place });
        true
    }

    fn save(&self) -> io::Result<()> {
        let (draft, text) = (self.file.with_extension("cosigned.new"), json(&self.state().texts()));
        File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?.write_all(text.as_bytes())?;
        fs::rename(draft, &self.file)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn add(&mut self, new: Cosigned) {
        self.notes.retain(|older| older.signers & !new.signers != 0);
        if new.signers != 0 {
            self.notes.insert(0, new);
        }
    }

    fn latest_of(&self, place: usize) -> Option<&Note> {
        self.notes.iter().find(|cosigned| cosigned.signers >> place & 1 == 1).map(|cosigned| &cosigned.note)
    }

    fn texts(&self) -> Vec<String> {
        self.notes.iter().map(|cosigned| cosigned.note.text.clone()).collect()
    }
}

impl Standing {
    fn ask(&mut self) -> u64 {
        self.asked.get_or_insert_with(Instant::now);
        self.old
    }
}

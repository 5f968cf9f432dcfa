//! One `add-checkpoint` exchange with an outside witness. No text of the witness's reaches a message.

use std::time::Duration;

use interlock_core::{
    checkpoint::Note,
    cosignature::Submission,
    limits::{COSIGN_MS, NOTE_BYTES},
    merkle,
};
use interlock_runtime::{home::OutsideWitness, outbound::causes};
use reqwest::{Client, StatusCode};

use crate::service::Service;

/// Returns the witness's verified signature line, and leaves in `old` the size that it has.
pub async fn submit(
    service: &Service,
    witness: &OutsideWitness,
    client: &Client,
    old: &mut u64,
    note: &Note,
) -> Result<String, String> {
    let size = note.claim.size;
    // The first answer may only tell us where the witness stands.
    for _ in 0..2 {
        let path = merkle::consistency_path(*old, size);
        let proof = service.readers.read(move |store| super::roots(store, path)).await;
        let proof = proof.map_err(|status| status.message().to_owned())?;
        let (status, body) = post(witness, client, &Submission { old: *old, proof, note: note.clone() }).await?;
        let problem = match (status, body.trim_end().parse::<u64>()) {
            (StatusCode::OK, _) => {
                *old = size;
                let line = witness.key.find(&note.text, &body).map(str::to_owned);
                return line.ok_or("its answer has no valid cosignature by the key in interlock.yaml".into());
            }
            (StatusCode::CONFLICT, Ok(theirs)) if theirs > size => {
                return Err(format!("rollback: it has seen {theirs} entries, more than the ledger has"));
            }
            (StatusCode::CONFLICT, Ok(theirs)) if theirs != *old => {
                *old = theirs;
                continue;
            }
            (StatusCode::CONFLICT | StatusCode::UNPROCESSABLE_ENTITY, _) => "fork: it has seen another history",
            (StatusCode::NOT_FOUND | StatusCode::FORBIDDEN, _) => {
                "check its URL, and give it what `interlock ledger key` prints"
            }
            _ => "it has a fault of its own",
        };
        return Err(format!("{problem} (HTTP {})", status.as_u16()));
    }
    Err("its size keeps changing, as if another Ledger had this origin".into())
}

async fn post(witness: &OutsideWitness, client: &Client, body: &Submission) -> Result<(StatusCode, String), String> {
    let silent = |error| format!("it is not answering: {}", causes(error));
    let request = client.post(format!("{}/add-checkpoint", witness.url.trim_end_matches('/'))).body(body.to_string());
    let mut response = request.timeout(Duration::from_millis(COSIGN_MS)).send().await.map_err(silent)?;
    let mut answer = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(silent)? {
        answer.extend_from_slice(&chunk);
        if answer.len() > NOTE_BYTES {
            return Err(format!("its answer is longer than the limit of {NOTE_BYTES} bytes"));
        }
    }
    Ok((response.status(), String::from_utf8_lossy(&answer).into_owned()))
}

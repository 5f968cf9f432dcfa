//! `interlock witness`: a small C2SP witness, for a machine that the gate's operator does not control.

mod register;

use std::{
    convert::Infallible,
    fs::File,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use http::{HeaderValue, Method, Request, Response, StatusCode, header::CONTENT_TYPE};
use http_body_util::{BodyExt as _, Limited};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use interlock_core::{
    cosignature::WitnessKey,
    key::SigningKey,
    limits::{COSIGN_MS, HANDSHAKES, NOTE_BYTES},
};
use interlock_runtime::{
    Shutdown,
    batch::offload,
    fresh,
    home::{self, SIGNING_KEY},
    lobby::{self, Lobby},
};
use serde_json::json;

use crate::{
    Global,
    certs::slot::Slot,
    error::{Error, Exit, Result},
    init::Draft,
    ledger::verify::read_key,
    signer, terminal,
};
use register::{Refusal, Register};

#[derive(clap::Args)]
pub struct Options {
    /// Where it keeps its key and each ledger's latest checkpoint. The first run makes it
    dir: PathBuf,
    /// The name in its cosignatures, such as witness.example.com
    #[arg(long)]
    name: String,
    /// What `ledger key` printed, or a file that holds it. Repeat it for each ledger, and for a rotated key
    #[arg(long, value_name = "K", required = true)]
    log: Vec<String>,
    /// Where it serves HTTP
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:7420")]
    listen: String,
}

pub async fn run(global: &Global, Options { dir, name, log, listen }: Options) -> Result<Exit> {
    let logs = log.iter().map(|given| read_key(given)).collect::<Result<_>>()?;
    let (shutdown, listener) = (Shutdown::on_signal()?, lobby::listen(&listen).await?);
    let (signer, key) = identity(&dir, &name)?;
    // Two witnesses on one directory could each cosign their own history.
    let lock = File::open(&dir)?;
    lock.try_lock().map_err(|_| Error::file(&dir, "another witness is running on this directory"))?;
    let address = listener.local_addr()?;
    if global.json {
        terminal::print_json(&json!({ "key": key, "address": address }))?;
    } else {
        terminal::note(format_args!("Listening on {address}. Put this key under `witnesses` in interlock.yaml:"));
        terminal::print(&key)?;
    }
    let register = Arc::new(Mutex::new(Register { slot: Slot::open(&dir)?, dir, logs, signer, key }));
    let mut callers = Lobby::new(HANDSHAKES);
    loop {
        let (socket, register) = tokio::select! {
            socket = lobby::accept(&listener) => (socket, register.clone()),
            () = shutdown.wait() => return Ok(Exit::Done),
        };
        let service = service_fn(move |request| respond(register.clone(), request));
        let serving = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(socket), service);
        tokio::spawn(callers.hold(tokio::time::timeout(Duration::from_millis(COSIGN_MS), serving)));
    }
}

/// Reads the witness's key, or makes one.
fn identity(dir: &Path, name: &str) -> Result<(SigningKey, WitnessKey)> {
    let (path, mut draft) = (dir.join(SIGNING_KEY), Draft::default());
    if !dir.is_dir() {
        draft.private_dir(dir)?;
    }
    if !path.try_exists().map_err(|cause| Error::file(&path, cause))? {
        draft.private_file(&path, &signer::pem(&fresh::signing_key(), None)?)?;
    }
    let signer = home::signing_key(dir)?;
    let key = WitnessKey::new(name, signer.public()).map_err(|problem| Error::Usage(problem.into()))?;
    draft.keep().map(|()| (signer, key))
}

async fn respond(register: Arc<Mutex<Register>>, request: Request<Incoming>) -> Result<Response<String>, Infallible> {
    let answer = async {
        match (request.uri().path(), request.method()) {
            ("/add-checkpoint", &Method::POST) => (),
            ("/add-checkpoint", _) => return Err((StatusCode::METHOD_NOT_ALLOWED, "use POST".into())),
            _ => return Err((StatusCode::NOT_FOUND, "a witness serves /add-checkpoint".into())),
        }
        let too_long = |_| (StatusCode::PAYLOAD_TOO_LARGE, format!("the limit is {NOTE_BYTES} bytes"));
        let body = Limited::new(request.into_body(), NOTE_BYTES).collect().await.map_err(too_long)?.to_bytes();
        offload(usize::MAX, move || register.lock().unwrap_or_else(PoisonError::into_inner).add(&body)).await
    };
    let refused = |(status, why): Refusal| (status, why + "\n");
    let (status, body) = answer.await.map_or_else(refused, |line| (StatusCode::OK, line));
    let kind = if status == StatusCode::CONFLICT { "text/x.tlog.size" } else { "text/plain; charset=utf-8" };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    Ok(response)
}

//! The process's Prometheus metrics. Every label is a constant or a witness's name, so none can carry a payload.

use std::{
    convert::Infallible,
    sync::{Arc, OnceLock},
    time::Duration,
};

use http::{Response, StatusCode, header::CONTENT_TYPE};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use interlock_core::{Status, Verdict, action::State, limits::SCRAPES};
use interlock_proto::{Answer, WitnessStanding};
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use tokio::{net::TcpListener, time::timeout};

use crate::{
    client::CONNECT_TIMEOUT,
    lobby::{self, Lobby},
    tls::Keyring,
};

type By<M> = Family<[(&'static str, &'static str); 1], M>;
type ByWitness = Family<[(&'static str, String); 1], Gauge>;

struct Metrics {
    decisions: By<Counter>,
    shadowed: By<Counter>,
    answers: By<Counter>,
    shed: By<Counter>,
    seconds: By<Histogram>,
    depth: By<Gauge>,
    unsettled: By<Gauge>,
    expiry: Gauge,
    lag_entries: ByWitness,
    lag_seconds: ByWitness,
}

/// Empty unless the daemon has a `metrics` address.
static METRICS: OnceLock<Metrics> = OnceLock::new();

pub fn are_on() -> bool {
    METRICS.get().is_some()
}

pub fn answered(Answer { decision, shadow, status, .. }: &Answer) {
    let Some(metrics) = METRICS.get() else { return };
    if let Ok(verdict) = decision.parse::<Verdict>() {
        metrics.decisions.get_or_create(&[("decision", verdict.as_str())]).inc();
    }
    if let Ok(verdict) = shadow.parse::<Verdict>() {
        metrics.shadowed.get_or_create(&[("decision", verdict.as_str())]).inc();
    }
    if let Ok(status) = status.parse::<Status>() {
        metrics.answers.get_or_create(&[("status", status.as_str())]).inc();
    }
}

/// Takes the count of each state that has any actions.
pub fn unsettled(counts: &[(State, i64)]) {
    let Some(metrics) = METRICS.get() else { return };
    for state in State::ALL.iter().filter(|state| !state.is_final() && **state != State::Spent) {
        let count = counts.iter().filter(|(counted, _)| counted == state).map(|(_, count)| count).sum();
        metrics.unsettled.get_or_create(&[("state", state.as_str())]).set(count);
    }
}

pub fn witness(WitnessStanding { name, lag_entries, lag_seconds, .. }: &WitnessStanding) {
    let Some(metrics) = METRICS.get() else { return };
    for (gauges, lag) in [(&metrics.lag_entries, lag_entries), (&metrics.lag_seconds, lag_seconds)] {
        gauges.get_or_create(&[("witness", name.clone())]).set(lag.cast_signed());
    }
}

pub(crate) fn shed(limit: &'static str) {
    if let Some(metrics) = METRICS.get() {
        metrics.shed.get_or_create(&[("limit", limit)]).inc();
    }
}

pub(crate) fn enter(stage: &'static str) {
    if let Some(metrics) = METRICS.get() {
        metrics.depth.get_or_create(&[("stage", stage)]).inc();
    }
}

pub(crate) fn leave(stage: &'static str, took: Duration) {
    if let Some(metrics) = METRICS.get() {
        metrics.depth.get_or_create(&[("stage", stage)]).dec();
        metrics.seconds.get_or_create(&[("stage", stage)]).observe(took.as_secs_f64());
    }
}

/// Starts counting, and answers scrapes.
pub(crate) fn serve(listener: TcpListener, keyring: Keyring) {
    let metrics = METRICS.get_or_init(|| Metrics {
        decisions: By::default(),
        shadowed: By::default(),
        answers: By::default(),
        shed: By::default(),
        seconds: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.000_125, 2.0, 20))),
        depth: By::default(),
        unsettled: By::default(),
        expiry: Gauge::default(),
        lag_entries: ByWitness::default(),
        lag_seconds: ByWitness::default(),
    });
    let mut registry = Registry::with_prefix("interlock");
    registry.register("decisions", "Answers, by decision", metrics.decisions.clone());
    registry.register("unenforced_refusals", "Refusals that shadow mode let through", metrics.shadowed.clone());
    registry.register("answers", "Answers, by status", metrics.answers.clone());
    registry.register("shed", "Requests refused for being past a limit", metrics.shed.clone());
    registry.register("stage_seconds", "Time spent in a stage", metrics.seconds.clone());
    registry.register("queue_depth", "Work that is in a stage now", metrics.depth.clone());
    registry.register("unsettled_actions", "Actions that have not settled", metrics.unsettled.clone());
    registry.register("certificate_expiry_seconds", "Unix time at which the certificate ends", metrics.expiry.clone());
    registry.register("witness_lag_entries", "Entries that a witness has not cosigned", metrics.lag_entries.clone());
    registry.register("witness_lag_seconds", "How long a witness has failed to cosign", metrics.lag_seconds.clone());
    let registry = Arc::new(registry);
    tokio::spawn(async move {
        let mut scrapes = Lobby::new(SCRAPES);
        loop {
            let (socket, registry) = (lobby::accept(&listener).await, registry.clone());
            metrics.expiry.set((keyring.current().own.expires / 1000).cast_signed());
            let service = service_fn(move |request| std::future::ready(Ok::<_, Infallible>(page(&request, &registry))));
            let serving = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(socket), service);
            tokio::spawn(scrapes.hold(timeout(CONNECT_TIMEOUT, serving)));
        }
    });
}

fn page(request: &http::Request<Incoming>, registry: &Registry) -> Response<String> {
    let mut response = Response::new(String::new());
    if request.uri().path() != "/metrics" {
        *response.status_mut() = StatusCode::NOT_FOUND;
    } else if encode(response.body_mut(), registry).is_ok() {
        let format = http::HeaderValue::from_static("application/openmetrics-text; version=1.0.0; charset=utf-8");
        response.headers_mut().insert(CONTENT_TYPE, format);
    } else {
        *response.status_mut() = StatusCode::INTERNAL_SERVER_ERROR;
    }
    response
}

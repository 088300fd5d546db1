//! The webhook's HTTP: reviews, probes and metrics.

use std::{
    sync::{Arc, PoisonError, RwLock, atomic::Ordering},
    time::Duration,
};

use axum::{
    Json, Router,
    body::{Body, HttpBody, to_bytes},
    extract::State,
    http::{StatusCode, header},
    middleware,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use prometheus_client::{
    encoding::prometheus_text,
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use tokio::{sync::Semaphore, time::timeout};
use tracing::info;

use super::{
    Webhook,
    catalogue::{Catalogue, FpgaMode, Specs},
    translate::{self, PodSpec},
};
use crate::{metrics::Format, model::text::printable, serve::http::discard_body};

/// The API server takes no object of more than 3 MiB.
const MAX_BODY_BYTES: usize = 4 << 20;
/// Larger bodies are read one at a time, so that together they cannot run the pod out of memory.
const MAX_SMALL_BODY_BYTES: u64 = 256 << 10;
/// The most JSON objects and arrays in a body. Each takes far more memory than its two bytes of text, and
/// serde accepts `[]` for a struct.
const MAX_OBJECTS: usize = 100_000;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);
const OUTCOMES: [&str; 4] = ["patched", "unchanged", "refused", "failed"];

type Labels = [(&'static str, &'static str); 1];

struct RouteState {
    webhook: Arc<Webhook>,
    large_body_permit: Semaphore,
    reviews: Family<Labels, Counter>,
}

/// Returns the router for the TLS listener, and the router for plain HTTP, which lacks `/mutate`.
pub(super) fn routers(webhook: Arc<Webhook>) -> (Router, Router) {
    let reviews: Family<Labels, Counter> = Family::default();
    OUTCOMES.into_iter().for_each(|outcome| drop(reviews.get_or_create(&[("outcome", outcome)])));
    let state = Arc::new(RouteState { webhook, large_body_permit: Semaphore::new(1), reviews });
    let plain = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(scrape))
        .layer(middleware::from_fn(discard_body));
    (plain.clone().route("/mutate", post(mutate)).with_state(state.clone()), plain.with_state(state))
}

const NOT_SYNCED: &str = "waiting for the AcceleratorFunctions and FpgaRegions; see the log\n";

impl RouteState {
    fn not_ready_reason(&self) -> Option<&'static str> {
        let catalogue = self.webhook.catalogue.read().unwrap_or_else(PoisonError::into_inner);
        if catalogue.names("", self.webhook.mode).is_none() {
            return Some(NOT_SYNCED);
        }
        if !self.webhook.is_trusted.load(Ordering::Relaxed) {
            return Some("waiting for its certificate to be trusted; see the log\n");
        }
        None
    }
}

async fn ready(State(state): State<Arc<RouteState>>) -> (StatusCode, &'static str) {
    state.not_ready_reason().map_or((StatusCode::OK, "ok\n"), |why| (StatusCode::SERVICE_UNAVAILABLE, why))
}

async fn scrape(State(state): State<Arc<RouteState>>) -> Response {
    let mut registry = Registry::with_prefix("plimsoll_webhook");
    let is_ready: Gauge = Gauge::default();
    is_ready.set(state.not_ready_reason().is_none().into());
    let mappings: Family<Labels, Gauge> = Family::default();
    let catalogue = state.webhook.catalogue.read().unwrap_or_else(PoisonError::into_inner);
    for (kind, specs) in [("AcceleratorFunction", &catalogue.functions), ("FpgaRegion", &catalogue.regions)] {
        let count = |specs: &Specs| specs.values().map(|names| names.len() as i64).sum();
        specs.iter().for_each(|specs| _ = mappings.get_or_create(&[("kind", kind)]).set(count(specs)));
    }
    registry.register("ready", "1 if it can answer reviews", is_ready);
    registry.register("mappings", "Objects that it knows, in all namespaces", mappings);
    registry.register("reviews", "Requests to admit a pod", state.reviews.clone());
    let mut body = String::new();
    // Writing to a string cannot fail.
    let _ = prometheus_text::encode(&mut body, &registry);
    ([(header::CONTENT_TYPE, Format::Text.content_type())], body).into_response()
}

#[derive(Deserialize)]
struct AdmissionReview<'a> {
    #[serde(borrow)]
    request: AdmissionRequest<'a>,
}

#[derive(Deserialize)]
struct AdmissionRequest<'a> {
    uid: String,
    kind: RequestKind,
    operation: String,
    #[serde(default)]
    namespace: String,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct RequestKind {
    kind: String,
}

#[derive(Deserialize)]
struct Pod {
    spec: PodSpec,
}

type HttpError = (StatusCode, String);

async fn mutate(State(state): State<Arc<RouteState>>, body: Body) -> Result<Json<Value>, HttpError> {
    let outcome = async {
        let too_large = || {
            (StatusCode::PAYLOAD_TOO_LARGE, format!("the body is over the limit of {MAX_BODY_BYTES} bytes\n"))
        };
        let length = body.size_hint();
        if length.lower() > MAX_BODY_BYTES as u64 {
            return Err(too_large());
        }
        let is_small = length.upper().is_some_and(|length| length <= MAX_SMALL_BODY_BYTES);
        let _permit = if is_small { None } else { state.large_body_permit.acquire().await.ok() };
        let body = to_bytes(body, MAX_BODY_BYTES).await.map_err(|_| too_large())?;
        review(&state.webhook.catalogue, state.webhook.mode, &body)
    };
    let timed_out = |_| Err((StatusCode::REQUEST_TIMEOUT, "timed out reading the body\n".to_owned()));
    let outcome = timeout(BODY_TIMEOUT, outcome).await.unwrap_or_else(timed_out);
    state.reviews.get_or_create(&[("outcome", outcome.as_ref().map_or("failed", |(word, _)| word))]).inc();
    outcome.map(|(_, response)| {
        Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
    })
}

/// Handles an AdmissionReview. Returns the `outcome` label for the metric, and the response.
pub(crate) fn review(
    catalogue: &RwLock<Catalogue>,
    mode: FpgaMode,
    body: &[u8],
) -> Result<(&'static str, Value), HttpError> {
    if body.iter().filter(|&&byte| matches!(byte, b'{' | b'[')).count() > MAX_OBJECTS {
        return Err((
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the body is over the limit of {MAX_OBJECTS} objects\n"),
        ));
    }
    let bad_request = |error: serde_json::Error| {
        (
            StatusCode::BAD_REQUEST,
            format!("not an AdmissionReview of a pod: {}\n", printable(&error.to_string())),
        )
    };
    let AdmissionRequest { uid, kind, operation, namespace, object } =
        serde_json::from_slice::<AdmissionReview<'_>>(body).map_err(bad_request)?.request;
    // A pod's resources of this kind cannot change once it exists.
    let patch = if kind.kind == "Pod" && operation == "CREATE" {
        let pod: Pod = serde_json::from_str(object.map_or("null", RawValue::get)).map_err(bad_request)?;
        let catalogue = catalogue.read().unwrap_or_else(PoisonError::into_inner);
        let names = catalogue
            .names(&namespace, mode)
            .ok_or((StatusCode::SERVICE_UNAVAILABLE, NOT_SYNCED.to_owned()))?;
        translate::patch(&pod.spec, &names)
    } else {
        Ok(Vec::new())
    };
    Ok(match patch {
        Ok(patch) if patch.is_empty() => ("unchanged", json!({"uid": uid, "allowed": true})),
        Ok(patch) => {
            let patch = BASE64_STANDARD.encode(Value::from(patch).to_string());
            ("patched", json!({"uid": uid, "allowed": true, "patchType": "JSONPatch", "patch": patch}))
        }
        Err(why) => {
            info!(namespace = printable(&namespace), "refused a pod: {}", printable(&why));
            ("refused", json!({"uid": uid, "allowed": false, "status": {"code": 400, "message": why}}))
        }
    })
}

#[test]
fn lists_count_against_the_limit_on_objects() {
    let pod = json!({"spec": {"containers": vec![json!([]); MAX_OBJECTS]}});
    let body =
        json!({"request": {"uid": "u", "kind": {"kind": "Pod"}, "operation": "CREATE", "object": pod}});
    assert_eq!(
        review(&RwLock::default(), FpgaMode::Preprogrammed, body.to_string().as_bytes()),
        Err((StatusCode::PAYLOAD_TOO_LARGE, "the body is over the limit of 100000 objects\n".to_owned()))
    );
}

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
/// Larger ones are read one at a time, so that together they cannot run the pod out of memory.
const USUAL_BODY: u64 = 256 << 10;
/// Each takes far more memory than the two bytes that can spell it. serde takes `[]` for one too.
const MAX_OBJECTS: usize = 100_000;
const BODY_WITHIN: Duration = Duration::from_secs(10);
const OUTCOMES: [&str; 4] = ["patched", "unchanged", "refused", "failed"];

type Labels = [(&'static str, &'static str); 1];

struct Desk {
    webhook: Arc<Webhook>,
    large_turn: Semaphore,
    reviews: Family<Labels, Counter>,
}

/// The routes behind TLS, and the part of them that needs none.
pub(super) fn both(webhook: Arc<Webhook>) -> (Router, Router) {
    let reviews: Family<Labels, Counter> = Family::default();
    OUTCOMES.into_iter().for_each(|outcome| drop(reviews.get_or_create(&[("outcome", outcome)])));
    let desk = Arc::new(Desk { webhook, large_turn: Semaphore::new(1), reviews });
    let plain = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(scrape))
        .layer(middleware::from_fn(discard_body));
    (plain.clone().route("/mutate", post(mutate)).with_state(desk.clone()), plain.with_state(desk))
}

const UNLISTED: &str = "waiting for the AcceleratorFunctions and FpgaRegions; see the log\n";

impl Desk {
    fn obstacle(&self) -> Option<&'static str> {
        let catalogue = self.webhook.catalogue.read().unwrap_or_else(PoisonError::into_inner);
        let is_trusted = self.webhook.is_trusted.load(Ordering::Relaxed);
        let untrusted = (!is_trusted).then_some("waiting for its certificate to be trusted; see the log\n");
        catalogue.names("", self.webhook.mode).map_or(Some(UNLISTED), |_| untrusted)
    }
}

async fn ready(State(desk): State<Arc<Desk>>) -> (StatusCode, &'static str) {
    desk.obstacle().map_or((StatusCode::OK, "ok\n"), |why| (StatusCode::SERVICE_UNAVAILABLE, why))
}

async fn scrape(State(desk): State<Arc<Desk>>) -> Response {
    let (mut registry, is_ready): (_, Gauge) = (Registry::with_prefix("plimsoll_webhook"), Gauge::default());
    is_ready.set(desk.obstacle().is_none().into());
    let mappings: Family<Labels, Gauge> = Family::default();
    let catalogue = desk.webhook.catalogue.read().unwrap_or_else(PoisonError::into_inner);
    for (kind, specs) in [("AcceleratorFunction", &catalogue.functions), ("FpgaRegion", &catalogue.regions)] {
        let count = |specs: &Specs| specs.values().map(|names| names.len() as i64).sum();
        specs.iter().for_each(|specs| _ = mappings.get_or_create(&[("kind", kind)]).set(count(specs)));
    }
    registry.register("ready", "1 if it can answer reviews", is_ready);
    registry.register("mappings", "Objects that it knows, in all namespaces", mappings);
    registry.register("reviews", "Requests to admit a pod", desk.reviews.clone());
    let mut body = String::new();
    // Writing to a string cannot fail.
    let _ = prometheus_text::encode(&mut body, &registry);
    ([(header::CONTENT_TYPE, Format::Text.content_type())], body).into_response()
}

#[derive(Deserialize)]
struct Review<'a> {
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Deserialize)]
struct Request<'a> {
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

type Failure = (StatusCode, String);

async fn mutate(State(desk): State<Arc<Desk>>, body: Body) -> Result<Json<Value>, Failure> {
    let outcome = async {
        let too_large = || {
            (StatusCode::PAYLOAD_TOO_LARGE, format!("the body is over the limit of {MAX_BODY_BYTES} bytes\n"))
        };
        let length = body.size_hint();
        if length.lower() > MAX_BODY_BYTES as u64 {
            return Err(too_large());
        }
        let is_usual = length.upper().is_some_and(|length| length <= USUAL_BODY);
        let _turn = if is_usual { None } else { desk.large_turn.acquire().await.ok() };
        let body = to_bytes(body, MAX_BODY_BYTES).await.map_err(|_| too_large())?;
        review(&desk.webhook.catalogue, desk.webhook.mode, &body)
    };
    let late = |_| Err((StatusCode::REQUEST_TIMEOUT, "the body did not come in time\n".to_owned()));
    let outcome = timeout(BODY_WITHIN, outcome).await.unwrap_or_else(late);
    desk.reviews.get_or_create(&[("outcome", outcome.as_ref().map_or("failed", |(word, _)| word))]).inc();
    outcome.map(|(_, response)| {
        Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
    })
}

/// The outcome in a word, and the response.
pub(crate) fn review(
    catalogue: &RwLock<Catalogue>,
    mode: FpgaMode,
    body: &[u8],
) -> Result<(&'static str, Value), Failure> {
    if body.iter().filter(|&&byte| matches!(byte, b'{' | b'[')).count() > MAX_OBJECTS {
        return Err((
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the body is over the limit of {MAX_OBJECTS} objects\n"),
        ));
    }
    let garbled = |error: serde_json::Error| {
        (
            StatusCode::BAD_REQUEST,
            format!("this is no AdmissionReview of a pod: {}\n", printable(&error.to_string())),
        )
    };
    let Request { uid, kind, operation, namespace, object } =
        serde_json::from_slice::<Review<'_>>(body).map_err(garbled)?.request;
    // A pod's resources of this kind cannot change once it exists.
    let patch = if kind.kind == "Pod" && operation == "CREATE" {
        let pod: Pod = serde_json::from_str(object.map_or("null", RawValue::get)).map_err(garbled)?;
        let catalogue = catalogue.read().unwrap_or_else(PoisonError::into_inner);
        let names = catalogue
            .names(&namespace, mode)
            .ok_or((StatusCode::SERVICE_UNAVAILABLE, UNLISTED.to_owned()))?;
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

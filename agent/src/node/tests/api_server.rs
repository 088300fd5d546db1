//! An API server in memory, with the little that the agent relies on: resourceVersions, merges and refusals.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    sync::{Arc, Mutex, MutexGuard},
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use k8s_openapi::api::core::v1::Node;
use kube::client::Body;
use serde_json::{Value, json};

use super::{node, taint_words};

#[derive(Clone, Debug)]
pub(super) struct Request {
    /// The method and the path from the resource on, such as `PATCH nodes/own/status`.
    pub(super) line: String,
    pub(super) body: Value,
}

/// Sees the object before and after a write of a Node or an Event. It may change the latter, or refuse it.
pub(super) type Admission = Box<dyn Fn(&Value, &mut Value) -> bool + Send>;

#[derive(Default)]
pub(super) struct Cluster {
    pub(super) nodes: BTreeMap<String, Value>,
    pub(super) leases: BTreeMap<String, Value>,
    pub(super) events: BTreeMap<String, Value>,
    pub(super) requests: Vec<Request>,
    pub(super) admission: Option<Admission>,
    /// Requests whose lines contain the first text get this code and message.
    pub(super) failure: Option<(&'static str, u16, &'static str)>,
    /// The next request that this picks gets no answer, and is kept in `delayed`.
    pub(super) delay: Option<fn(&Request) -> bool>,
    pub(super) delayed: Option<Request>,
    /// Who gets a slot just before the next update of it arrives.
    pub(super) rival: Option<&'static str>,
    version: u64,
}

/// A strategic merge patch, for the fields that the agent writes.
pub(super) fn merged(mut object: Value, mut patch: Value) -> Value {
    if let Some(entries) = patch.pointer_mut("/status/conditions") {
        let mut list = object["status"]["conditions"].as_array().cloned().unwrap_or_default();
        for entry in entries.as_array().unwrap() {
            match list.iter().position(|it| it["type"] == entry["type"]) {
                Some(index) if entry["$patch"] == "delete" => _ = list.remove(index),
                Some(index) => json_patch::merge(&mut list[index], entry),
                None => list.push(entry.clone()),
            }
        }
        *entries = json!(list);
    }
    json_patch::merge(&mut object, &patch);
    object
}

fn error(code: u16, message: &str, name: &str) -> (u16, Value) {
    let reason = if code == 404 { "NotFound" } else { "" };
    let details = json!({"name": name});
    (
        code,
        json!({"status": "Failure", "code": code, "reason": reason, "message": message, "details": details}),
    )
}

fn hard_taints(node: &Value) -> usize {
    let words = taint_words(&serde_json::from_value(node.clone()).unwrap());
    words.split(' ').filter(|word| word.starts_with('/') && word.ends_with(":NoSchedule")).count()
}

impl Cluster {
    fn stamp(&mut self, mut object: Value) -> Value {
        self.version += 1;
        object["metadata"]["resourceVersion"] = json!(self.version.to_string());
        object
    }

    /// Creates or replaces a Node, from the words of [`node`].
    pub(super) fn register(&mut self, name: &str, uid: &str, words: &str) {
        let mut node = self.stamp(json!(node(words)));
        node["metadata"]["name"] = json!(name);
        node["metadata"]["uid"] = json!(uid);
        self.nodes.insert(name.to_owned(), node);
    }

    /// Another writer patches the agent's Node.
    pub(super) fn patch_node(&mut self, patch: Value) {
        let node = self.stamp(merged(self.nodes["own"].clone(), patch));
        self.nodes.insert("own".to_owned(), node);
    }

    pub(super) fn node(&self) -> Node {
        serde_json::from_value(self.nodes["own"].clone()).unwrap()
    }

    /// Creates or replaces a slot. An empty holder leaves it free.
    pub(super) fn set_slot(&mut self, name: &str, holder: &str) {
        let lease = self.stamp(json!({"metadata": {"name": name}, "spec": {"holderIdentity": holder}}));
        self.leases.insert(name.to_owned(), lease);
    }

    pub(super) fn holders(&self) -> Vec<String> {
        let holder = |lease: &Value| lease["spec"]["holderIdentity"].as_str().unwrap_or_default().to_owned();
        self.leases.values().map(holder).collect()
    }

    fn holds_a_slot(&self) -> bool {
        self.holders().contains(&format!("own/{}", self.nodes["own"]["metadata"]["uid"].as_str().unwrap()))
    }

    /// The delayed request arrives. Returns its status code.
    pub(super) fn deliver(&mut self) -> u16 {
        let request = self.delayed.take().expect("no request was delayed");
        self.answer(request).0
    }

    fn receive(&mut self, request: Request) -> Option<(u16, Value)> {
        self.requests.push(request.clone());
        if self.delay.take_if(|picks| picks(&request)).is_some() {
            self.delayed = Some(request);
            return None;
        }
        match self.failure {
            Some((part, code, message)) if request.line.contains(part) => Some(error(code, message, "")),
            _ => Some(self.answer(request)),
        }
    }

    /// Panics if a write breaks the rule that a hard taint has a slot.
    fn answer(&mut self, Request { line, body }: Request) -> (u16, Value) {
        let found =
            |object: Option<&Value>, name| object.map_or(error(404, "", name), |it| (200, it.clone()));
        let is_stale =
            |old: &Value| body["metadata"]["resourceVersion"] != old["metadata"]["resourceVersion"];
        let denied = error(422, "ValidatingAdmissionPolicy 'test' denied request: not listed", "");
        match line.split([' ', '/']).collect::<Vec<_>>()[..] {
            ["GET", "nodes", name] => found(self.nodes.get(name), name),
            ["GET", "leases", name] => found(self.leases.get(name), name),
            ["GET", "leases"] => {
                (200, json!({"metadata": {}, "items": Vec::from_iter(self.leases.values())}))
            }
            ["PATCH", "nodes", "own", ref subresource @ ..] => {
                assert!(
                    body[if subresource.is_empty() { "status" } else { "spec" }].is_null(),
                    "{line} {body}"
                );
                let old = self.nodes["own"].clone();
                if is_stale(&old) {
                    return error(409, "", "");
                }
                let mut new = merged(old.clone(), body);
                if self.admission.as_ref().is_some_and(|admits| !admits(&old, &mut new)) {
                    return denied;
                }
                assert!(
                    hard_taints(&new) <= hard_taints(&old) || self.holds_a_slot(),
                    "tainted with no slot"
                );
                if new != old {
                    new = self.stamp(new);
                }
                self.nodes.insert("own".to_owned(), new.clone());
                (200, new)
            }
            ["PUT", "leases", name] => {
                if let Some(rival) = self.rival.take() {
                    self.set_slot(name, rival);
                }
                if self.leases.get(name).is_none_or(is_stale) {
                    return error(409, "", "");
                }
                let lease = self.stamp(body);
                self.leases.insert(name.to_owned(), lease.clone());
                assert!(
                    hard_taints(&self.nodes["own"]) == 0 || self.holds_a_slot(),
                    "released while tainted"
                );
                (200, lease)
            }
            ["PATCH", "events", name] => {
                let mut event = body;
                if self.admission.as_ref().is_some_and(|admits| !admits(&Value::Null, &mut event)) {
                    return denied;
                }
                self.events.insert(name.to_owned(), event.clone());
                (200, event)
            }
            _ => panic!("unexpected request {line}"),
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct ApiServer(Arc<Mutex<Cluster>>);

impl ApiServer {
    pub(super) fn cluster(&self) -> MutexGuard<'_, Cluster> {
        self.0.lock().unwrap()
    }
}

impl tower::Service<hyper::Request<Body>> for ApiServer {
    type Response = hyper::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: hyper::Request<Body>) -> Self::Future {
        let server = self.clone();
        Box::pin(async move {
            let segments = request.uri().path().split('/');
            let path: Vec<_> =
                segments.skip_while(|it| !["nodes", "leases", "events"].contains(it)).collect();
            let line = format!("{} {}", request.method(), path.join("/"));
            let bytes = request.into_body().collect_bytes().await.unwrap();
            let body = serde_json::from_slice(&bytes).unwrap_or_default();
            let answer = server.cluster().receive(Request { line, body });
            let Some((code, body)) = answer else { return std::future::pending().await };
            Ok(hyper::Response::builder().status(code).body(body.to_string().into_bytes().into()).unwrap())
        })
    }
}

//! A request to the API server, and what can become of it.

use std::time::Duration;

use hyper::{Method, Request, StatusCode, header};
use kube::client::Body;
use serde_json::Value;

use crate::model::text::{binary_size, printable_within};

const DEADLINE: Duration = Duration::from_secs(60);
const PAGE: u32 = 500;
const MAX_ANSWER_BYTES: usize = 256 << 20;
const MAX_MESSAGE_LENGTH: usize = 512;

/// Names in its path come from the API server, or have passed `is_object_name`.
#[derive(Clone)]
pub(super) struct Call {
    method: Method,
    path: String,
    query: Vec<(&'static str, String)>,
    accept: &'static str,
    body: Option<Value>,
    /// For all tries together.
    pub(super) deadline: Duration,
    pub(super) is_retried: bool,
    pub(super) largest_answer: usize,
}

impl Call {
    pub(super) fn get(path: impl Into<String>) -> Self {
        Self {
            method: Method::GET,
            path: path.into(),
            query: Vec::new(),
            accept: "application/json, */*",
            body: None,
            deadline: DEADLINE,
            is_retried: true,
            largest_answer: MAX_ANSWER_BYTES,
        }
    }

    /// The objects of a kind, in one namespace or all. `api` is like `apis/apps/v1`.
    pub(super) fn list(api: &str, namespace: Option<&str>, kinds: &str) -> Self {
        Self::get(match namespace {
            Some(namespace) => format!("/{api}/namespaces/{namespace}/{kinds}"),
            None => format!("/{api}/{kinds}"),
        })
    }

    pub(super) fn delete(path: String) -> Self {
        Self { method: Method::DELETE, ..Self::get(path) }
    }

    /// A strategic merge patch.
    pub(super) fn patch(path: String, patch: Value) -> Self {
        Self { method: Method::PATCH, body: Some(patch), ..Self::get(path) }.with("fieldManager", "plimsoll")
    }

    pub(super) fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.query.push((name, value.to_string()));
        self
    }

    pub(super) fn labelled(self, selector: &str) -> Self {
        self.with("labelSelector", selector)
    }

    pub(super) fn page(&self, next: &str) -> Self {
        self.clone().with("limit", PAGE).with("continue", next)
    }

    /// The columns that kubectl would print.
    pub(super) fn tabled(self) -> Self {
        Self { accept: "application/json;as=Table;v=v1;g=meta.k8s.io", ..self }
    }

    pub(super) fn once(self) -> Self {
        Self { is_retried: false, ..self }
    }

    pub(super) fn within(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    pub(super) fn at_most(self, largest_answer: usize) -> Self {
        Self { largest_answer, ..self }
    }

    pub(super) fn request(&self) -> Result<Request<Body>, hyper::http::Error> {
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.query).finish();
        let request = Request::builder().method(&self.method).uri(format!("{}?{query}", self.path));
        let request = request.header(header::ACCEPT, self.accept);
        match &self.body {
            Some(patch) => request
                .header(header::CONTENT_TYPE, "application/strategic-merge-patch+json")
                .body(patch.to_string().into_bytes().into()),
            None => request.body(Body::empty()),
        }
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct CallError {
    /// `None` if no answer came.
    code: Option<StatusCode>,
    message: String,
}

impl CallError {
    pub(super) fn is(&self, code: StatusCode) -> bool {
        self.code == Some(code)
    }

    /// As a selector that does not parse is.
    pub(crate) fn is_users_mistake(&self) -> bool {
        self.is(StatusCode::BAD_REQUEST)
    }

    pub(super) fn may_pass(&self) -> bool {
        self.code.is_none_or(|code| code.is_server_error() || code == StatusCode::TOO_MANY_REQUESTS)
    }

    pub(super) fn unless_missing<T>(outcome: Result<T, Self>) -> Result<Option<T>, Self> {
        match outcome {
            Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    fn new(code: Option<StatusCode>, message: &str) -> Self {
        Self { code, message: printable_within(message, MAX_MESSAGE_LENGTH) }
    }

    pub(super) fn unanswered(cause: impl Into<anyhow::Error>) -> Self {
        Self::new(None, &format!("{}; check that the API server can be reached", cause.into().root_cause()))
    }

    pub(super) fn late(deadline: Duration) -> Self {
        Self::new(None, &format!("no answer came within {}s", deadline.as_secs()))
    }

    pub(super) fn too_large(limit: usize) -> Self {
        Self::new(
            Some(StatusCode::OK),
            &format!("the answer is over the limit of {}", binary_size(limit as u64)),
        )
    }

    pub(super) fn garbled(error: &serde_json::Error) -> Self {
        Self::new(
            Some(StatusCode::OK),
            &format!("the answer is not an API server's ({error}); check its address"),
        )
    }

    pub(super) fn refused(code: StatusCode, body: &[u8]) -> Self {
        let status: Value = serde_json::from_slice(body).unwrap_or_default();
        let message = match status.get("message").and_then(Value::as_str) {
            _ if code == StatusCode::UNAUTHORIZED => {
                "the API server does not accept your credentials; log in again"
            }
            Some(message) => message,
            None => &format!("{code}: {}", String::from_utf8_lossy(body)),
        };
        Self::new(Some(code), message)
    }
}

impl From<kube::Error> for CallError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::new(StatusCode::from_u16(status.code).ok(), &status.message),
            other => Self::unanswered(other),
        }
    }
}

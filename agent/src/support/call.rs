//! A request to the API server, and its errors.

use std::time::Duration;

use hyper::{Method, Request, StatusCode, header};
use kube::client::Body;
use serde_json::Value;

use crate::model::text::{binary_size, printable_within};

const TIMEOUT: Duration = Duration::from_secs(60);
const PAGE_SIZE: u32 = 500;
const MAX_MESSAGE_LENGTH: usize = 512;

/// A request to the API server. Its path is not escaped, so names in it must come from the API server or have
/// passed `is_object_name`.
#[derive(Clone)]
pub(super) struct Call {
    method: Method,
    path: String,
    query: Vec<(&'static str, String)>,
    accept: &'static str,
    body: Option<Value>,
    page_size: u32,
    /// The time allowed for all attempts together, beyond any wait that the server asks for.
    pub(super) timeout: Duration,
    pub(super) is_retried: bool,
}

impl Call {
    pub(super) fn get(path: impl Into<String>) -> Self {
        Self {
            method: Method::GET,
            path: path.into(),
            query: Vec::new(),
            accept: "application/json, */*",
            body: None,
            page_size: PAGE_SIZE,
            timeout: TIMEOUT,
            is_retried: true,
        }
    }

    /// Lists the objects of a kind, in one namespace or in all. `api` is like `apis/apps/v1`.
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
        self.clone().with("limit", self.page_size).with("continue", next)
    }

    pub(super) fn with_page_size(self, page_size: u32) -> Self {
        Self { page_size, ..self }
    }

    /// Asks for a Table, with the columns that kubectl would print.
    pub(super) fn accept_table(self) -> Self {
        Self { accept: "application/json;as=Table;v=v1;g=meta.k8s.io", ..self }
    }

    pub(super) fn once(self) -> Self {
        Self { is_retried: false, ..self }
    }

    pub(super) fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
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
pub(crate) struct ApiError {
    /// The HTTP status, or `None` if there was no response.
    code: Option<StatusCode>,
    message: String,
    /// If a list's continue token has expired, the one that goes on from the same place in a newer version.
    pub(super) fresh_token: Option<String>,
}

impl ApiError {
    pub(super) fn is(&self, code: StatusCode) -> bool {
        self.code == Some(code)
    }

    /// Whether the status is 400, as it is for a selector that does not parse.
    pub(crate) fn is_bad_request(&self) -> bool {
        self.is(StatusCode::BAD_REQUEST)
    }

    pub(super) fn is_retryable(&self) -> bool {
        self.code.is_none_or(|code| code.is_server_error() || code == StatusCode::TOO_MANY_REQUESTS)
    }

    pub(super) fn none_if_not_found<T>(outcome: Result<T, Self>) -> Result<Option<T>, Self> {
        match outcome {
            Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    fn new(code: Option<StatusCode>, message: &str) -> Self {
        Self { code, message: printable_within(message, MAX_MESSAGE_LENGTH), fresh_token: None }
    }

    pub(super) fn transport(cause: impl Into<anyhow::Error>) -> Self {
        Self::new(None, &format!("{}; check that the API server can be reached", cause.into().root_cause()))
    }

    pub(super) fn timed_out(timeout: Duration) -> Self {
        Self::new(None, &format!("no response within {}s", timeout.as_secs()))
    }

    pub(super) fn too_large(limit: usize) -> Self {
        Self::new(
            Some(StatusCode::OK),
            &format!("the response is over the limit of {}", binary_size(limit as u64)),
        )
    }

    pub(super) fn invalid_json(error: &serde_json::Error) -> Self {
        Self::new(
            Some(StatusCode::OK),
            &format!("the response is not from an API server ({error}); check its address"),
        )
    }

    pub(super) fn from_response(code: StatusCode, body: &[u8]) -> Self {
        let status: Value = serde_json::from_slice(body).unwrap_or_default();
        let message = match status.get("message").and_then(Value::as_str) {
            _ if code == StatusCode::UNAUTHORIZED => {
                "the API server does not accept your credentials; log in again"
            }
            Some(message) => message,
            None => &format!("{code}: {}", String::from_utf8_lossy(body)),
        };
        let token = status.pointer("/metadata/continue").and_then(Value::as_str);
        let fresh_token = token.filter(|token| code == StatusCode::GONE && !token.is_empty());
        Self { fresh_token: fresh_token.map(str::to_owned), ..Self::new(Some(code), message) }
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::new(StatusCode::from_u16(status.code).ok(), &status.message),
            other => Self::transport(other),
        }
    }
}

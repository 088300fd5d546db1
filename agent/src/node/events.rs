//! Records Events. A repeat raises the count of the Event before it, and a run of them is sent slowly.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{
    api::core::v1::{Event, EventSource, Node},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
};
use kube::{Resource, ResourceExt};

use super::{
    api::{COMPONENT, NodeApi},
    plan::Notice,
    retry::{RateLimiter, Retry},
};
use crate::{
    checks,
    model::{CaptureOutcome, Status},
};

/// How long the API server keeps an Event, unless it is told otherwise.
const REPEAT_WITHIN: SignedDuration = SignedDuration::from_hours(1);
const MAX_REASONS: usize = 32;
const NOT_READY_REPORT: &str = "NodeNotReadyReport";
const ONE_EVERY: Duration = Duration::from_secs(300);

pub(super) struct Events {
    /// One for each reason, so the list is short however long the API server is away. The oldest is first.
    entries: Vec<Entry>,
    limiter: RateLimiter,
    retry: Retry,
    /// The time of the last capture that has had an Event of its own.
    told_of: Option<Timestamp>,
}

struct Entry {
    event: Event,
    /// Its message, before any word of a capture.
    news: String,
    /// Of its problem. A capture from before that is of another.
    onset: Option<Timestamp>,
    is_sent: bool,
    /// Only the first sending takes from the limiter. Captures have a limit of their own.
    took_token: bool,
}

impl Events {
    pub(super) fn new() -> Self {
        Self {
            entries: Vec::new(),
            limiter: RateLimiter::new(ONE_EVERY),
            retry: Retry::default(),
            told_of: None,
        }
    }

    pub(super) fn add(&mut self, node: &Node, notice: Notice, now: Timestamp) {
        self.record(node, &notice.reason, notice.is_warning, notice.message, now);
    }

    /// A problem's Event does not wait for its capture. It is amended once there is one, so it never promises any.
    pub(super) fn refer_to(&mut self, node: &Node, capture: &CaptureOutcome, status: &Status) {
        let Some(check) = checks::spec(&capture.trigger) else {
            if self.told_of.replace(capture.time) != Some(capture.time) {
                let message = format!("The Node turned NotReady. {}", capture.message);
                self.record(node, NOT_READY_REPORT, true, message, capture.time);
            }
            return;
        };
        let is_of_problem = |entry: &&mut Entry| entry.event.reason.as_deref() == Some(check.condition);
        if let Some(entry) = self.entries.iter_mut().find(is_of_problem) {
            entry.onset = entry.onset.max(status.onsets(check.id).into_iter().max());
            if entry.onset > Some(capture.time) {
                return;
            }
            let message = Some(format!("{}. {}", entry.news.trim_end_matches('.'), capture.message));
            entry.is_sent &= entry.event.message == message;
            entry.event.message = message;
        }
    }

    fn record(&mut self, node: &Node, reason: &str, is_warning: bool, news: String, now: Timestamp) {
        let is_alike = |entry: &mut Entry| entry.event.reason.as_deref() == Some(reason);
        let earlier = self.entries.extract_if(.., is_alike).last().map(|entry| entry.event).filter(|event| {
            let is_recent = |time: &Time| now.duration_since(time.0) < REPEAT_WITHIN;
            event.involved_object.uid == node.metadata.uid
                && event.last_timestamp.as_ref().is_some_and(is_recent)
        });
        let mut event = earlier.unwrap_or_else(|| first(node, reason, is_warning, now));
        event.count = Some(event.count.unwrap_or(0).saturating_add(1));
        (event.message, event.last_timestamp) = (Some(news.clone()), Some(Time(now)));
        self.entries.drain(..self.entries.len().saturating_sub(MAX_REASONS - 1));
        self.entries.push(Entry { event, news, onset: None, is_sent: false, took_token: false });
    }

    pub(super) async fn send(&mut self, api: &NodeApi) {
        for entry in self.entries.iter_mut().filter(|entry| !entry.is_sent) {
            if (self.limiter.is_empty() && !entry.took_token) || !self.retry.is_due() {
                continue;
            }
            match api.record(&entry.event).await {
                Ok(()) => {
                    entry.is_sent = true;
                    if !std::mem::replace(&mut entry.took_token, true) {
                        self.limiter.take_token();
                    }
                    self.retry.succeeded();
                }
                Err(error) => _ = self.retry.failed(format!("cannot record an Event: {error}")),
            }
        }
    }

    pub(super) fn discard(&mut self) {
        self.entries.clear();
        self.retry.succeeded();
    }

    pub(super) fn failure(&self) -> Option<&str> {
        self.retry.failure()
    }
}

fn first(node: &Node, reason: &str, is_warning: bool, now: Timestamp) -> Event {
    // A name of our own choosing makes a retry harmless.
    let stem: String = node.name_any().chars().take(200).collect();
    let name = format!("{}.{:016x}", stem.trim_end_matches(['.', '-']), fastrand::u64(..));
    Event {
        metadata: ObjectMeta { name: Some(name), ..ObjectMeta::default() },
        involved_object: node.object_ref(&()),
        type_: Some(if is_warning { "Warning" } else { "Normal" }.to_owned()),
        reason: Some(reason.to_owned()),
        source: Some(EventSource { component: Some(COMPONENT.to_owned()), host: Some(node.name_any()) }),
        first_timestamp: Some(Time(now)),
        ..Event::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_recent_event_about_the_same_node_is_repeated() {
        let mut events = Events::new();
        let mut count_after = |uid: &str, minute: i64| {
            let mut node = Node::default();
            node.metadata.uid = Some(uid.to_owned());
            let (reason, message) = ("CPUContention".to_owned(), format!("at {minute}"));
            let notice =
                Notice { check: checks::spec("cpu-contention").unwrap(), is_warning: true, reason, message };
            events.add(&node, notice, Timestamp::from_second(minute * 60).unwrap());
            assert_eq!(events.entries.len(), 1);
            assert_eq!(events.entries[0].event.message, Some(format!("at {minute}")));
            events.entries[0].event.count.unwrap()
        };
        let counts = [("a", 0), ("a", 50), ("a", 100), ("a", 160), ("a", 161), ("b", 162)];
        assert_eq!(counts.map(|(uid, minute)| count_after(uid, minute)), [1, 2, 3, 1, 2, 1]);
    }
}

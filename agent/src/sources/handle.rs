//! What a source gets from the agent, and its way to the engine.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{mpsc, oneshot, watch},
    time::{Instant, timeout_at},
};
use tokio_util::sync::CancellationToken;

use super::{host::HostPath, pod_names::PodNames};
use crate::{
    config::Settings,
    engine::{Event, Update},
    model::{Data, Key, Reading, Status},
};

/// Events for the engine. Each comes with a channel to close once the status reflects it.
type EventQueue = mpsc::UnboundedSender<(Event, oneshot::Sender<()>)>;

/// A link to the running agent. Cloning one is cheap.
#[derive(Clone)]
pub(crate) struct Handle {
    pub(crate) host: HostPath,
    pub(crate) pod_names: PodNames,
    pub(crate) settings: watch::Receiver<Arc<Settings>>,
    pub(crate) status: watch::Receiver<Arc<Status>>,
    /// Cancelled when the agent is to stop.
    pub(crate) stop: CancellationToken,
    pub(crate) started: Instant,
    /// Each sender waits for its event, so the queue is never longer than there are senders.
    pub(crate) events: EventQueue,
}

impl Handle {
    pub(crate) fn settings(&self) -> Arc<Settings> {
        self.settings.borrow().clone()
    }

    pub(crate) fn status(&self) -> Arc<Status> {
        self.status.borrow().clone()
    }

    pub(crate) fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    /// Returns once the status reflects the event. The event takes effect even if the future is then dropped.
    pub(crate) async fn send(&self, event: Event) {
        let (done, applied) = oneshot::channel();
        if self.events.send((event, done)).is_ok() {
            let _ = applied.await;
        }
    }

    /// Sends an event without waiting for it. The caller must soon `send` another, so that the queue stays short.
    pub(crate) fn post(&self, event: Event) {
        let _ = self.events.send((event, oneshot::channel().0));
    }

    /// Sends one reading. `read_at` is the uptime when the read began.
    pub(crate) async fn record<T: Data>(&self, key: Key<T>, reading: Reading<T>, read_at: Duration) {
        self.send(Event::Source(Update::default().with(key, reading, read_at))).await;
    }

    /// Sends a reading unless the status has it already.
    pub(crate) async fn record_change<T: Data + PartialEq>(&self, key: Key<T>, reading: Reading<T>) {
        if *self.status().sources.get(key) != reading {
            self.record(key, reading, self.uptime()).await;
        }
    }

    /// Sleeps for an interval from the settings. A reload applies to a sleep that has already begun.
    pub(crate) async fn sleep(&self, interval: fn(&Settings) -> Duration) {
        let (began, mut settings) = (Instant::now(), self.settings.clone());
        loop {
            let end = began + interval(&settings.borrow_and_update());
            match timeout_at(end, settings.changed()).await {
                Ok(Ok(())) => {}
                Ok(Err(_)) => return tokio::time::sleep_until(end).await,
                Err(_) => return,
            }
        }
    }
}

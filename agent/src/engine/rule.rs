//! What the engine gives a rule, and what it gets back.

use std::{any::Any, sync::Arc, time::Duration};

use jiff::Timestamp;

use super::{StateDocument, Update};
use crate::{
    config::Settings,
    model::{
        FaultRecord, Finding, KernelRecords, Key, NodeMetadata, Sections, Snapshot, Status, Verdict,
        record::CaptureLink,
    },
};

/// One moment on both clocks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Now {
    /// Since the agent started. Durations are measured on this, so that setting the date changes none.
    pub(crate) uptime: Duration,
    pub(crate) time: Timestamp,
}

/// All that a rule judges by.
pub(crate) struct Context<'a> {
    pub(crate) sources: &'a Snapshot,
    pub(crate) settings: &'a Settings,
    /// `None` until the Node has been seen.
    pub(crate) node: Option<&'a NodeMetadata>,
    pub(crate) now: Now,
    /// What all rules had found before this run.
    pub(crate) earlier: &'a Status,
    /// Whether the agent is ending in good order.
    pub(crate) is_stopping: bool,
    /// The records that the cluster has of this node and its parts.
    pub(super) stored_records: &'a Arc<[Arc<FaultRecord>]>,
    pub(super) uploaded: &'a [CaptureLink],
    pub(super) update: &'a Update,
    pub(super) kernel_log: Option<&'a KernelRecords>,
}

impl Context<'_> {
    /// Whether the rule runs because this source has just been read. It also runs for other reasons.
    pub(crate) fn is_fresh<T>(&self, source: Key<T>) -> bool {
        self.update.readings.section(source.name).is_some()
    }

    /// The message that came with this run, if it has that type.
    pub(crate) fn message<M: Any>(&self) -> Option<&M> {
        self.update.message.as_ref()?.1.downcast_ref()
    }
}

/// A rule's part of the status.
#[derive(Default)]
pub(crate) struct Output {
    /// One for each of its checks that is enabled.
    pub(crate) verdicts: Vec<Verdict>,
    pub(crate) findings: Vec<Finding>,
    pub(crate) sections: Sections,
    /// See [`crate::model::Status::maintenance`]. The rule must bound it in time.
    pub(crate) maintenance: Option<&'static str>,
    /// Whether a single look at the machine should wait for more readings.
    pub(crate) is_warming_up: bool,
    // As the status has them.
    pub(crate) records: Vec<Arc<FaultRecord>>,
    pub(crate) fault_count: Option<(&'static str, u64)>,
    pub(crate) accelerators: Vec<Option<Arc<str>>>,
}

/// Turns readings into verdicts, with no I/O and no clock. A check of faults writes a `FaultRule` instead.
pub(crate) trait Rule: Send {
    /// Runs at the start, after a reading of any of its sources, and when the settings or the Node change.
    fn assess(&mut self, context: &Context<'_>) -> Output;

    /// Offers a problem that an earlier agent left on the Node. It may be of another rule's check.
    fn adopt(&mut self, standing: &Verdict, settings: &Settings);

    /// Writes what must outlive the agent.
    fn save(&self, _state: &mut StateDocument) {}
}

//! How a check shows in the outputs, and what it builds that from.
//!
//! Every check's verdicts, faults and warnings are shown without its help. A [`View`] adds what is its own.

mod collector;
mod family;
mod history;
mod labels;
mod sink;
pub(crate) mod table;

use std::fmt;

pub(crate) use collector::{Collector, Lasts, ScriptMode, Subject, VendorScript};
pub(crate) use family::{Family, optional};
pub(crate) use history::{Occurrence, Plot, Tracker};
pub(crate) use labels::NodeLabels;
pub(crate) use prometheus_client::encoding::DescriptorEncoder as Metrics;
pub(crate) use sink::{Contents, Halt, MAX_HOST_FILE_BYTES, Message, Piece, Sink, pretty};
pub(crate) use table::{DeviceRow, NextStep, StepInputs, Table};

use crate::{
    config::Settings,
    model::{Finding, NodeMetadata, Snapshot, Status, keys::LabelKey},
};

#[derive(Clone, Copy)]
pub(crate) struct DraDriver {
    pub(crate) name: &'static str,
    /// The start of the names under which a device plugin serves the same parts. No device taint holds for those.
    pub(crate) plugin_prefix: &'static str,
}

/// Every method is optional. None does I/O.
pub(crate) trait View {
    // The metrics.

    fn metrics(&self, _out: &mut Metrics<'_>, _status: &Status, _settings: &Settings) -> fmt::Result {
        Ok(())
    }

    /// Counters that it wrote as gauges, since the encoder would add `_total` to their names.
    fn counters_without_suffix(&self, _settings: &Settings) -> Vec<String> {
        Vec::new()
    }

    // The Node.

    /// The labels that it owns. The admission policy and `cleanup` follow from these.
    fn label_keys(&self) -> &'static [LabelKey] {
        &[]
    }

    fn labels(&self, _labels: &mut NodeLabels<'_>, _sources: &Snapshot) {}

    /// The labels, its own or another's, that are `true` on a Node with its accelerators. The budget counts by them.
    fn accelerator_labels(&self) -> &'static [&'static str] {
        &[]
    }

    /// The DRA driver that can serve its parts, so that they can be tainted one by one.
    fn dra_driver(&self) -> Option<DraDriver> {
        None
    }

    /// Warnings for the log, about labels and annotations that it reads and cannot follow.
    fn node_mistakes(&self, _node: &NodeMetadata) -> Vec<String> {
        Vec::new()
    }

    // `check`, and a report's summaries.

    /// Clauses for the headline, about what must not be overlooked even where it is no fault.
    fn alarms(&self, _status: &Status) -> Vec<String> {
        Vec::new()
    }

    /// Tables to go right below the verdicts.
    fn findings(&self, _status: &Status) -> Vec<Table> {
        Vec::new()
    }

    /// Tables of readings.
    fn details(&self, _status: &Status) -> Vec<Table> {
        Vec::new()
    }

    /// What its accelerators are called, for the line that says that the node has none.
    fn accelerator_name(&self) -> Option<&'static str> {
        None
    }

    /// Its rows in the table of devices. Its PCI devices that these leave out get a plain row.
    fn devices(&self, _status: &Status) -> Vec<DeviceRow> {
        Vec::new()
    }

    /// What is missing from its sources that are up, by source.
    fn gaps(&self, _sources: &Snapshot) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    // Reports.

    /// Tables that only a report has.
    fn appendices(&self, _status: &Status) -> Vec<Table> {
        Vec::new()
    }

    /// What to do about its problems before the node is drained.
    fn first_steps(&self, _status: &Status, _inputs: &StepInputs<'_>) -> Vec<NextStep> {
        Vec::new()
    }

    /// The command that resets the component of one of its faults.
    fn reset_command(&self, _fault: &Finding) -> Option<String> {
        None
    }

    /// The component of one of its faults, as the next steps name it.
    fn part_name(&self, fault: &Finding) -> String {
        fault.component.to_string()
    }

    /// Its sources whose readings are files of their own in a report, as the source's name and the file's.
    fn reading_files(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }

    fn collectors(&self, _subject: &Subject) -> Vec<Collector> {
        Vec::new()
    }

    /// Whether a report has this pod's logs, unless the settings name namespaces.
    fn wants_logs_of(&self, _namespace: &str, _pod: &str) -> bool {
        false
    }

    fn vendor_script(&self, _settings: &Settings) -> Option<VendorScript> {
        None
    }

    /// Why a capture must leave out what takes most memory.
    fn needs_lean_capture(&self, _status: &Status) -> Option<&'static str> {
        None
    }

    fn tracker(&self) -> Option<Box<dyn Tracker>> {
        None
    }

    /// The plots of its tracker's series.
    fn plots(&self) -> Vec<Plot> {
        Vec::new()
    }
}

//! Parts that keep failing. They are known by their records, on this node and on any other.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::{
    Ledger, Part, Reason, Warning,
    fault::{Cause, REPEATED},
    history::History,
};
use crate::model::{
    Ending, FaultRecord, Suspect,
    record::{part_id, separate_faults},
};

const WINDOW: SignedDuration = SignedDuration::from_hours(7 * 24);
const TOGETHER_WITHIN: SignedDuration = SignedDuration::from_mins(1);
const LIMIT: usize = 3;

pub(super) struct Repeats<'a> {
    pub(super) history: &'a History,
    /// The check's records from other nodes.
    pub(super) elsewhere: &'a [Arc<FaultRecord>],
}

impl Repeats<'_> {
    fn records(&self) -> impl Iterator<Item = &FaultRecord> {
        let own = &self.history.records;
        let others = self.elsewhere.iter().filter(|it| !own.iter().any(|own| own.name == it.name));
        own.iter().chain(others).map(AsRef::as_ref)
    }

    /// Raises the fault of a part that was to be replaced, and has turned up under a new Node or without its state file.
    pub(super) fn recall<R: Reason>(&self, ledger: &mut Ledger<R>, parts: &[Part], now: Timestamp) {
        for part in parts {
            let Some(id) = part_id(part.uuid.as_deref(), part.serial.as_deref()) else { continue };
            let latest =
                self.records().filter(|it| it.repeated && it.part_id() == Some(id)).max_by_key(|it| it.began);
            // One that has been replaced may only have been moved. Its place may still be known by its old id.
            let stands = |record: &FaultRecord| {
                let has_just_left = record.has_ended_as(Ending::Replaced)
                    && (&record.boot_id, &record.component) == (&ledger.boot_id, &part.component);
                !record.is_expired(now) && !record.has_ended_as(Ending::Acknowledged) && !has_just_left
            };
            // A fault at this place may be that of the part which was here before.
            let is_free =
                ledger.fault(&part.component).is_none_or(|it| it.uuid == part.uuid && !it.is_repeated());
            if is_free && latest.is_some_and(stands) {
                let text = "it has failed repeatedly, and has not been replaced".to_owned();
                ledger.raise(part, Cause::repeated(text), &[], now);
            }
        }
    }

    /// Parts that fail together point at what they share, such as a board or a power supply.
    fn blames_its_part(&self, record: &FaultRecord) -> bool {
        let has_failed_with_it = |other: &FaultRecord| {
            (&other.node, &other.boot_id) == (&record.node, &record.boot_id)
                && other.component != record.component
                && other.points_at(Suspect::Hardware)
                && other.began.duration_since(record.began).abs() < TOGETHER_WITHIN
        };
        record.points_at(Suspect::Hardware) && !self.records().any(has_failed_with_it)
    }

    /// Escalates the faults that are a part's third to point at its hardware. Other repeats are returned as warnings.
    pub(super) fn judge<R: Reason>(&self, ledger: &mut Ledger<R>, now: Timestamp) -> Vec<Warning> {
        let (mut warnings, mut escalated) = (Vec::new(), Vec::new());
        for fault in &ledger.faults {
            let Some(record) = self.history.open_record(&fault.component) else { continue };
            let recent = || {
                let is_recent = |it: &&FaultRecord| record.began.duration_since(it.began).abs() < WINDOW;
                self.records()
                    .filter(|it| it.is_of_same_part(record) && it.reason != REPEATED)
                    .filter(is_recent)
            };
            let of_hardware = separate_faults(recent().filter(|it| self.blames_its_part(it)));
            // Without an id, nothing would show that the part has been changed.
            let is_to_go = of_hardware >= LIMIT && self.blames_its_part(record) && record.part_id().is_some();
            if is_to_go || fault.is_repeated() {
                escalated
                    .push((fault.component.clone(), format!("it has failed {of_hardware} times in 7 days")));
            } else if let count @ LIMIT.. = separate_faults(recent()) {
                let hint = if record.points_at(Suspect::Driver) {
                    ", and this one points at the driver"
                } else {
                    ""
                };
                let part = Part {
                    uuid: fault.uuid.clone(),
                    ..Part::new(fault.component.clone(), fault.device.clone())
                };
                warnings.push(Warning::new(
                    part,
                    REPEATED,
                    format!("it has had {count} faults in 7 days{hint}"),
                ));
            }
        }
        escalated.into_iter().for_each(|(component, text)| ledger.escalate(&component, text, now));
        warnings
    }
}

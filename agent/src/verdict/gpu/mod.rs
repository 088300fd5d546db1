//! The GPU check: merges the kernel log, NVML and the PCI bus into one finding for each thing wrong.

mod events;
mod examine;
mod inventory;
mod notes;
mod table;

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};

use super::ledger::{Examination, MAX_PODS, Subject};
use crate::{
    config::Settings,
    model::{
        Action, Allocation, Cause, Check, Directives, Finding, GpuUser, LastXid, Ledger, Origin, PciAddress,
        PciKind, Reading, Sign, Snapshot, State, Verdict, XidCount,
    },
};
use inventory::Inventory;
use notes::Notes;

/// A fault that found no pods takes those of the kubelet's next answers, which may have come too late for it.
const PODS_MAY_FOLLOW: SignedDuration = SignedDuration::from_secs(15);

/// All that the check judges by.
#[derive(Clone, Copy)]
pub(crate) struct Look<'a> {
    pub(crate) sources: &'a Snapshot,
    pub(crate) settings: &'a Settings,
    pub(crate) directives: &'a Directives,
    /// These two are on the monotonic clock.
    pub(crate) at: Duration,
    pub(crate) nvml_asked: Duration,
    pub(crate) now: Timestamp,
}

/// The last word from the driver about one GPU. A reading from before it is out of date.
#[derive(Clone, Copy)]
struct Word {
    at: Duration,
    is_recovery: bool,
}

pub(crate) struct GpuHealth {
    ledger: Ledger,
    inventory: Inventory,
    notes: Notes,
    words: BTreeMap<PciAddress, Word>,
    /// When the codes that have a count and a window in the settings last came.
    recent: BTreeMap<(PciAddress, u32), VecDeque<Duration>>,
    missing_since: BTreeMap<(Option<PciAddress>, Sign), Duration>,
    /// What the Node said at the start. It stands until this agent can tell for itself.
    adopted: Option<Verdict>,
    verdict: Verdict,
}

impl GpuHealth {
    pub(crate) fn new(mut ledger: Ledger, boot_id: &str, now: Timestamp) -> Self {
        ledger.enter_boot(boot_id);
        let mut health = Self {
            ledger,
            inventory: Inventory::default(),
            notes: Notes::default(),
            words: BTreeMap::new(),
            recent: BTreeMap::new(),
            missing_since: BTreeMap::new(),
            adopted: None,
            verdict: Verdict::measuring(Check::GpuFault, now),
        };
        health.conclude(&Snapshot::default(), now);
        health
    }

    pub(crate) fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    pub(crate) fn verdict(&self) -> &Verdict {
        &self.verdict
    }

    pub(crate) fn users(&self) -> Vec<GpuUser> {
        self.inventory.users().to_vec()
    }

    pub(crate) fn xid_counts(&self) -> Vec<XidCount> {
        self.ledger.boot.tallies.iter().map(|tally| tally.counted.clone()).collect()
    }

    pub(crate) fn awaits_reset(&self) -> bool {
        self.ledger.faults.iter().any(|fault| fault.action() == Action::Reset)
    }

    /// The faults, and then what sets no taint.
    pub(crate) fn findings(&self) -> Vec<Finding> {
        let faults = self.ledger.faults.iter().map(|fault| {
            let xid = fault.causes.iter().rev().find_map(xid_of);
            Finding { xid, ..fault.finding() }
        });
        faults.chain(self.notes.findings()).collect()
    }

    pub(crate) fn adopt(&mut self, standing: &Verdict) {
        self.adopted = Some(standing.clone()).filter(Verdict::names_a_fault);
    }

    pub(crate) fn allocate(&mut self, allocations: &[Allocation]) {
        self.inventory.allocate(allocations);
    }

    /// Judges the present state. Call it after any reading, event or directive.
    pub(crate) fn step(&mut self, look: &Look<'_>) {
        self.inventory.update(&mut self.ledger.boot.devices, look.sources);
        if !look.settings.checks.of(Check::GpuFault).enabled {
            (self.ledger.faults, self.ledger.boot.suspicions) = (Vec::new(), Vec::new());
            (self.notes, self.adopted) = (Notes::default(), None);
            self.verdict = Verdict::measuring(Check::GpuFault, look.now);
            return;
        }
        let acknowledged = &look.directives.acknowledged;
        for address in self.ledger.acknowledge(acknowledged) {
            self.ledger.boot.suspicions.retain(|suspicion| suspicion.address != address);
        }
        self.adopted.take_if(|verdict| verdict.names_any_of(acknowledged));

        let boot = &self.ledger.boot;
        let mut addresses: Vec<Option<PciAddress>> =
            self.ledger.faults.iter().map(|fault| fault.address).collect();
        addresses.extend(boot.devices.iter().map(|device| Some(device.address)));
        addresses.extend(boot.suspicions.iter().map(|suspicion| Some(suspicion.address)));
        addresses.sort_unstable();
        addresses.dedup();
        // The count comes last, since a GPU that is missing by name explains it.
        for address in addresses.into_iter().flatten().map(Some).chain([None]) {
            let seen = self.examine(address, look);
            self.judge(address, &seen, look);
        }
        self.notes.step(&self.inventory, &self.ledger, look);
        self.conclude(look.sources, look.now);
    }

    fn judge(&mut self, address: Option<PciAddress>, seen: &Examination, look: &Look<'_>) {
        self.ledger.heal(address, seen);
        if let Some(address) = address {
            self.settle_suspicions(address, seen, look);
        }
        let pods = || address.map(|address| self.inventory.pods(address, None)).unwrap_or_default();
        for cause in &seen.present {
            self.ledger.raise(inventory::subject(&self.ledger, address), cause.clone(), &pods(), look.now);
        }
        let is_young = |since: Timestamp| look.now.duration_since(since).abs() < PODS_MAY_FOLLOW;
        if let Some(fault) =
            self.ledger.fault_of(address).filter(|fault| fault.pods.is_empty() && is_young(fault.since))
        {
            fault.pods = pods().into_iter().take(MAX_PODS).collect();
        }
    }

    fn settle_suspicions(&mut self, address: PciAddress, seen: &Examination, look: &Look<'_>) {
        let has_driver_fallen_silent = !examine::may_report_recovery(address, look.sources);
        let is_well = seen.answers && seen.present.is_empty();
        let energy = examine::energy(address, look.sources);
        let suspicions: Vec<_> =
            self.ledger.boot.suspicions.extract_if(.., |one| one.address == address).collect();
        for suspicion in suspicions {
            let subject =
                Subject { odometer: suspicion.odometer, ..inventory::subject(&self.ledger, Some(address)) };
            let is_borne_out = !seen.present.is_empty() || examine::has_failed(&suspicion, look);
            let was_reset = energy.zip(suspicion.odometer).is_some_and(|(now, then)| now < then);
            if is_borne_out || (!suspicion.is_old && has_driver_fallen_silent && !was_reset) {
                self.ledger.raise(subject, suspicion.cause, &suspicion.pods, look.now);
            } else if is_well && !suspicion.is_old && !was_reset {
                self.notes.excused(subject, suspicion, look);
            } else if !is_well {
                self.ledger.boot.suspicions.push(suspicion);
            }
        }
    }

    fn conclude(&mut self, sources: &Snapshot, now: Timestamp) {
        let faults = &self.ledger.faults;
        let (state, reason, message) = match self.ledger.problem() {
            Some(problem) => problem,
            None => match without_fault(sources) {
                Some((state, reason, message)) => (state, reason.to_owned(), message),
                // No reading yet, so only the ledger or the Node can have made it a problem.
                None if self.verdict.state == State::Problem => {
                    let Verdict { state, reason, message, .. } = Verdict::measuring(Check::GpuFault, now);
                    (state, reason, message)
                }
                None => (self.verdict.state, self.verdict.reason.clone(), self.verdict.message.clone()),
            },
        };
        let may_yet_be_missing = !self.missing_since.is_empty();
        self.adopted.take_if(|_| state == State::Problem || (state == State::Ok && !may_yet_be_missing));
        let since = match faults.iter().map(|fault| fault.since).min() {
            _ if state == self.verdict.state => self.verdict.since,
            oldest => oldest.unwrap_or(now),
        };
        let own = Verdict { check: Check::GpuFault, state, reason, message, since, contention: None };
        self.verdict = self.adopted.clone().unwrap_or(own);
    }
}

fn xid_of(cause: &Cause) -> Option<LastXid> {
    let (Origin::Xid(code) | Origin::ChosenXid(code)) = cause.origin else { return None };
    Some(LastXid { code, meaning: table::meaning(code).to_owned() })
}

/// `None` before the first readings.
fn without_fault(sources: &Snapshot) -> Option<(State, &'static str, String)> {
    if sources.nvml == Reading::Pending || sources.pci == Reading::Pending {
        return None;
    }
    let unknown = |why: String| Some((State::Unknown, "CannotMeasure", why));
    let gpus = sources.gpus();
    if let Some((gpu, error)) = gpus.iter().find_map(|gpu| Some((gpu, gpu.error.as_ref()?))) {
        return unknown(format!(
            "GPU {} does not answer ({error}), and nothing else shows a fault",
            gpu.index
        ));
    }
    if !gpus.is_empty() {
        let deaf =
            if sources.kmsg.health().reason().is_some() { "; the kernel log is not being read" } else { "" };
        return Some((State::Ok, "NoFault", format!("no fault on {} GPU(s){deaf}", gpus.len())));
    }
    let on_bus: Vec<_> = sources.pci_devices(PciKind::Gpu).collect();
    let has_none = sources.pci.is_conclusive() && !matches!(sources.nvml, Reading::Failed { .. });
    match on_bus.iter().all(|gpu| gpu.is_passed_through()) {
        true if has_none && on_bus.is_empty() => {
            Some((State::Ok, Verdict::NO_DEVICE, "there is no NVIDIA GPU".to_owned()))
        }
        true if has_none => {
            Some((State::Ok, Verdict::NO_DEVICE, "every GPU is passed through to a guest".to_owned()))
        }
        _ if has_none || sources.pci.is_conclusive() => unknown(sources.nvml.health().reason()?.to_owned()),
        _ => unknown(sources.pci.health().reason()?.to_owned()),
    }
}

fn sign(sign: Sign, action: Action, text: impl Into<String>) -> Cause {
    Cause { origin: Origin::Sign(sign), action, text: text.into() }
}

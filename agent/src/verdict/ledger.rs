//! How a device's fault is raised, grows and ends. Nothing here is particular to one kind of device.

use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::Timestamp;

use crate::model::{
    Action, Boot, Cause, Check, Fault, Finding, Ledger, Origin, PciAddress, PodName, Sign, Silenced, State,
    text::printable_within,
};

const MAX_FAULTS: usize = 256;
const MAX_CAUSES: usize = 8;
pub(super) const MAX_PODS: usize = 16;
const MAX_PODS_NAMED: usize = 3;
const MAX_TOLD_IN_FULL: usize = 4;
const MAX_MESSAGE_LENGTH: usize = 4096;

/// The device that a finding is about.
#[derive(Clone)]
pub(super) struct Subject {
    pub(super) check: Check,
    pub(super) address: Option<PciAddress>,
    pub(super) uuid: Option<String>,
    pub(super) serial: Option<String>,
    pub(super) name: String,
    pub(super) peers: usize,
    /// As last read, which may be long before the cause.
    pub(super) odometer: Option<f64>,
}

/// What the latest readings show of one device. A sign that is in neither list is unknown.
#[derive(Default)]
pub(super) struct Examination {
    pub(super) present: Vec<Cause>,
    pub(super) absent: Vec<Sign>,
    /// Whether it is known to work, as far as can be asked.
    pub(super) answers: bool,
    /// Whether its driver says that it needs nothing.
    pub(super) is_excused: bool,
    pub(super) uuid: Option<String>,
    pub(super) odometer: Option<f64>,
}

pub(super) fn new_id(address: Option<PciAddress>, reason: &str, now: Timestamp) -> String {
    let mut hasher = DefaultHasher::new();
    (address.map(String::from), reason, now).hash(&mut hasher);
    format!("f-{:08x}", hasher.finish() as u32)
}

impl Origin {
    pub(super) fn reason(self) -> String {
        match self {
            Self::Sign(sign) => sign.to_string(),
            Self::Xid(code) | Self::ChosenXid(code) => format!("Xid{code}"),
            Self::SwitchXid(code) => format!("SXid{code}"),
        }
    }

    fn sign(self) -> Option<Sign> {
        if let Self::Sign(sign) = self { Some(sign) } else { None }
    }
}

impl Fault {
    /// The most that any cause calls for, except that the driver's request stands in for the table.
    pub(super) fn action(&self) -> Action {
        let has_request = self.causes.iter().any(|cause| cause.origin == Origin::Sign(Sign::DriverRequest));
        let heeded =
            self.causes.iter().filter(|cause| !(has_request && matches!(cause.origin, Origin::Xid(_))));
        heeded.map(|cause| cause.action).max().unwrap_or(Action::None)
    }

    pub(super) fn finding(&self) -> Finding {
        // The first of the worst, which is nearest to the root of it.
        let worst = self.causes.iter().rev().max_by_key(|cause| cause.action);
        let what: Vec<&str> = self.causes.iter().map(|cause| cause.text.as_str()).collect();
        let serial = self.serial.as_ref().filter(|_| self.action() == Action::Replace);
        let serial = serial.map(|serial| format!(" (serial number {serial})")).unwrap_or_default();
        let told = tell(&self.device, &what.join("; "), &self.pods, self.action());
        Finding {
            id: self.id.clone(),
            check: self.check,
            address: self.address,
            uuid: self.uuid.clone(),
            reason: worst.map(|cause| cause.origin.reason()).unwrap_or_default(),
            action: self.action(),
            message: format!("{told}{serial} [{}]", self.id),
            pods: self.pods.clone(),
            since: self.since,
            xid: None,
        }
    }
}

pub(super) fn tell(device: &str, what: &str, pods: &[PodName], action: Action) -> String {
    let names: Vec<String> = pods.iter().take(MAX_PODS_NAMED).map(PodName::to_string).collect();
    let hit = match pods.len().saturating_sub(MAX_PODS_NAMED) {
        _ if pods.is_empty() => String::new(),
        0 => format!("; pods hit: {}", names.join(", ")),
        more => format!("; pods hit: {} and {more} more", names.join(", ")),
    };
    let next_step = match action {
        Action::None => "this sets no taint",
        Action::RestartJob => "restart the job; the device stays usable",
        Action::Reset => "reset it",
        Action::Reboot => "reboot the node",
        Action::Replace => "replace it",
    };
    format!("{device}: {what}{hit}; {next_step}")
}

impl Ledger {
    /// Faults outlive a reboot, until their devices are seen to work.
    pub(super) fn enter_boot(&mut self, id: &str) {
        if self.boot.id != id {
            self.boot = Boot { id: id.to_owned(), ..Boot::default() };
        }
    }

    /// The state, reason and message of the verdict, if there is a fault.
    pub(super) fn problem(&self) -> Option<(State, String, String)> {
        let action = self.faults.iter().map(Fault::action).max()?;
        let mut told: Vec<String> =
            self.faults.iter().take(MAX_TOLD_IN_FULL).map(|fault| fault.finding().message).collect();
        let rest = self.faults.iter().skip(MAX_TOLD_IN_FULL);
        told.extend(rest.map(|fault| format!("{}: {} [{}]", fault.device, fault.action(), fault.id)));
        Some((State::Problem, action.to_string(), printable_within(&told.join(". "), MAX_MESSAGE_LENGTH)))
    }

    pub(super) fn fault_of(&mut self, address: Option<PciAddress>) -> Option<&mut Fault> {
        self.faults.iter_mut().find(|fault| fault.address == address)
    }

    /// A device has one fault, however many causes. It gets a new id if it comes to call for more.
    pub(super) fn raise(&mut self, subject: Subject, cause: Cause, pods: &[PodName], now: Timestamp) {
        let Subject { check, address, uuid, serial, name: device, peers, odometer } = subject;
        let silences = |silenced: &Silenced| {
            (silenced.address, Some(silenced.sign)) == (address, cause.origin.sign())
                && cause.action <= silenced.action
        };
        if self.boot.silenced.iter().any(silences) {
            return;
        }
        let (boot_id, id) = (self.boot.id.clone(), new_id(address, &cause.text, now));
        if self.fault_of(address).is_none() && self.faults.len() < MAX_FAULTS {
            self.faults.push(Fault {
                id: id.clone(),
                check,
                address,
                uuid,
                serial,
                device,
                causes: Vec::new(),
                pods: pods.iter().take(MAX_PODS).cloned().collect(),
                since: now,
                first_boot_id: boot_id.clone(),
                peers,
                boot_id: boot_id.clone(),
                odometer: None,
                was_reset: false,
            });
        }
        let Some(fault) = self.fault_of(address) else { return };
        let before = fault.action();
        fault.boot_id = boot_id;
        if cause.origin.sign().is_none() || !fault.causes.iter().any(|known| known.origin == cause.origin) {
            (fault.was_reset, fault.odometer) = (false, odometer);
        }
        let has_room =
            fault.causes.len() < MAX_CAUSES || cause.origin.sign().is_some() || cause.action > before;
        match fault.causes.iter_mut().find(|known| known.origin == cause.origin) {
            Some(known) => *known = cause,
            None if has_room => fault.causes.push(cause),
            None => {}
        }
        if fault.action() > before {
            fault.id = id;
        }
    }

    /// Drops the causes that `seen` disproves. Not knowing disproves nothing.
    pub(super) fn heal(&mut self, address: Option<PciAddress>, seen: &Examination) {
        self.boot
            .silenced
            .retain(|silenced| silenced.address != address || !seen.absent.contains(&silenced.sign));
        let boot_id = self.boot.id.clone();
        let Some(fault) = self.fault_of(address) else { return };
        let is_another = seen.uuid.as_ref().zip(fault.uuid.as_ref()).is_some_and(|(now, then)| now != then);
        let is_renewed = seen.answers && (is_another || fault.boot_id != boot_id);
        let is_over = |cause: &Cause| cause.origin.sign().is_some_and(|sign| seen.absent.contains(&sign));
        fault.was_reset |= fault.causes.iter().any(is_over)
            || seen.odometer.zip(fault.odometer).is_some_and(|(now, then)| now < then);
        fault.odometer = seen.odometer.or(fault.odometer);
        let is_reset = seen.answers && fault.was_reset;
        fault.causes.retain(|cause| match cause.origin {
            _ if seen.present.iter().any(|present| present.origin == cause.origin) => true,
            _ if is_over(cause) => false,
            // No reboot mends this, and MIG can hide it.
            Origin::Sign(Sign::RemapFailed) => !is_another,
            _ if is_renewed => false,
            Origin::Sign(Sign::DriverRequest) => !is_reset || cause.action > Action::Reset,
            Origin::Sign(_) => true,
            Origin::Xid(_) if seen.is_excused && cause.action == Action::Reset => false,
            _ => !is_reset || cause.action == Action::Replace,
        });
        self.faults.retain(|fault| !fault.causes.is_empty());
    }

    /// Returns the addresses of the faults that this ends.
    pub(super) fn acknowledge(&mut self, ids: &[String]) -> Vec<PciAddress> {
        let mut addresses = Vec::new();
        for Fault { address, causes, .. } in self.faults.extract_if(.., |fault| ids.contains(&fault.id)) {
            let silence =
                |cause: &Cause| Some(Silenced { address, sign: cause.origin.sign()?, action: cause.action });
            self.boot.silenced.extend(causes.iter().filter_map(silence));
            addresses.extend(address);
        }
        addresses
    }
}

//! Counts each Xid once, and decides what it calls for.

use std::time::Duration;

use super::{GpuHealth, Look, Word, examine, inventory, table};
use crate::{
    model::{
        Action, Cause, Check, News, Origin, PciAddress, Record, Recovery, Sign, Suspicion, Tally, Xid,
        XidCount,
    },
    verdict::ledger::{MAX_PODS, Subject},
};

const MAX_TALLIES: usize = 1024;
const MAX_SUSPICIONS: usize = 256;
/// Far longer than NVML's copy of an Xid can trail the kernel log's.
const TWINS_WITHIN: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, PartialEq)]
enum Witness {
    /// The kernel log, before the agent met this boot.
    Backlog,
    KernelLog,
    Nvml,
}

impl GpuHealth {
    /// `is_drained` says that the log has nothing after these.
    pub(crate) fn hear_kernel(&mut self, records: &[Record], is_drained: bool, look: &Look<'_>) {
        for Record { sequence, news } in records {
            let boot = &mut self.ledger.boot;
            if boot.last_record >= Some(*sequence) {
                continue;
            }
            boot.last_record = Some(*sequence);
            match news {
                News::Xid(xid) if boot.has_read_backlog => self.hear(xid, Witness::KernelLog, look),
                News::Xid(xid) => self.hear(xid, Witness::Backlog, look),
                News::Identity { address, uuid, serial } => {
                    if let Some(device) = inventory::known(&mut boot.devices, *address) {
                        device.uuid = device.uuid.take().or(uuid.clone());
                        device.serial = device.serial.take().or(serial.clone());
                    }
                }
            }
        }
        self.ledger.boot.has_read_backlog |= is_drained;
    }

    pub(crate) fn hear_nvml(&mut self, xids: &[Xid], look: &Look<'_>) {
        xids.iter().for_each(|xid| self.hear(xid, Witness::Nvml, look));
    }

    fn hear(&mut self, xid: &Xid, witness: Witness, look: &Look<'_>) {
        let address = self.full_address(xid.address);
        let xid = Xid { address, ..xid.clone() };
        // The second witness adds no event, but only the kernel log gives the details.
        let is_new = xid.is_counted && self.count(&xid, witness, look);
        if !look.settings.checks.of(Check::GpuFault).enabled || (witness == Witness::Nvml && !is_new) {
            return;
        }
        let cause = match xid.recovery {
            Some(Recovery::None) => return self.hear_of_recovery(address, witness, look),
            recovery => recovery.and_then(table::request),
        };
        let cause = cause.unwrap_or_else(|| self.cause(&xid, is_new && witness != Witness::Backlog, look));
        if !cause.action.is_fault() {
            let is_news = witness != Witness::Backlog && xid.code != Xid::RECOVERY_CHANGED;
            if is_news && !self.notes.repeats(address, cause.origin, look) {
                let (subject, pods) = (subject(self, &xid), self.inventory.pods(address, xid.gpu_instance));
                self.notes.add(subject, &cause, pods, look);
            }
            return;
        }
        let is_old = witness == Witness::Backlog;
        let mut pods = if is_old { Vec::new() } else { self.inventory.pods(address, None) };
        pods.truncate(MAX_PODS);
        if !is_old {
            self.words.insert(address, Word { at: look.at, is_recovery: false });
        }
        let asks_driver = matches!(cause.origin, Origin::Xid(_))
            && cause.action == Action::Reset
            && examine::may_report_recovery(address, look.sources);
        let subject = subject(self, &xid);
        let suspicions = &mut self.ledger.boot.suspicions;
        if !is_old && !asks_driver {
            self.ledger.raise(subject, cause, &pods, look.now);
        } else if !xid.is_of_switch && suspicions.len() < MAX_SUSPICIONS {
            suspicions.retain(|known| (known.address, known.cause.origin) != (address, cause.origin));
            suspicions.push(Suspicion { address, cause, is_old, odometer: subject.odometer, pods });
        }
    }

    /// The kernel log leaves out the function, which in a guest need not be 0.
    fn full_address(&self, address: PciAddress) -> PciAddress {
        let known = self.ledger.boot.devices.iter().filter(|device| device.was_seen());
        let in_slot: Vec<PciAddress> =
            known.map(|device| device.address).filter(|known| known.slot() == address).collect();
        if let [only] = in_slot.as_slice() { *only } else { address }
    }

    /// False if the other witness has told of it already.
    fn count(&mut self, xid: &Xid, witness: Witness, look: &Look<'_>) -> bool {
        let tallies = &mut self.ledger.boot.tallies;
        let (address, code, of_switch) = (xid.address, xid.code, xid.is_of_switch);
        let is_its = |Tally { counted, .. }: &Tally| {
            (counted.address, counted.code, counted.of_switch) == (address, code, of_switch)
        };
        if tallies.len() < MAX_TALLIES && !tallies.iter().any(is_its) {
            let counted = XidCount { address, code, of_switch, count: 0, last_seen: look.now };
            tallies.push(Tally { counted, lead: 0 });
        }
        let Some(tally) = tallies.iter_mut().find(|tally| is_its(tally)) else { return true };
        if look.now.duration_since(tally.counted.last_seen).unsigned_abs()
            > TWINS_WITHIN + look.settings.nvml.interval
        {
            tally.lead = 0;
        }
        let step = match witness {
            Witness::Nvml => -1,
            // NVML never tells of what came while it was not listening.
            Witness::KernelLog if look.sources.nvml.data().is_some() || tally.lead < 0 => 1,
            Witness::KernelLog | Witness::Backlog => 0,
        };
        let is_twin = tally.lead.signum() * step < 0;
        (tally.lead, tally.counted.last_seen) = (tally.lead.saturating_add(step), look.now);
        tally.counted.count = tally.counted.count.saturating_add(u64::from(!is_twin));
        !is_twin
    }

    /// By the settings if they have a rule for the code, and else by the table.
    fn cause(&mut self, xid: &Xid, is_another: bool, look: &Look<'_>) -> Cause {
        let usual = table::cause(xid);
        let Some(rule) = look.settings.gpu.xids.get(&xid.code) else { return usual };
        let origin = if xid.is_of_switch { usual.origin } else { Origin::ChosenXid(xid.code) };
        if rule.count == 1 {
            return Cause { origin, action: rule.action, ..usual };
        }
        let times = self.recent.entry((xid.address, xid.code)).or_default();
        times.extend(is_another.then_some(look.at));
        while times.len() > rule.count || times.front().is_some_and(|&then| then + rule.window < look.at) {
            times.pop_front();
        }
        if times.len() < rule.count {
            return Cause { action: usual.action.min(Action::RestartJob), ..usual };
        }
        let window = humantime::format_duration(rule.window);
        Cause {
            origin,
            action: rule.action,
            text: format!("{}, {} times in {window}", usual.text, rule.count),
        }
    }

    /// The driver withdraws its request, and with that whatever the table made of the same trouble.
    fn hear_of_recovery(&mut self, address: PciAddress, witness: Witness, look: &Look<'_>) {
        let is_over =
            |cause: &Cause| matches!(cause.origin, Origin::Xid(_) | Origin::Sign(Sign::DriverRequest));
        self.ledger
            .boot
            .suspicions
            .retain(|suspicion| suspicion.address != address || !is_over(&suspicion.cause));
        if witness != Witness::Backlog {
            self.words.insert(address, Word { at: look.at, is_recovery: true });
            self.ledger
                .boot
                .silenced
                .retain(|silenced| (silenced.address, silenced.sign) != (Some(address), Sign::DriverRequest));
            if let Some(fault) = self.ledger.fault_of(Some(address)) {
                // What the table takes for worse ends too, once the GPU is seen to answer.
                fault.causes.retain(|cause| {
                    !is_over(cause)
                        || (cause.action > Action::Reset && cause.origin != Origin::Sign(Sign::DriverRequest))
                });
                fault.was_reset = true;
            }
            self.ledger.faults.retain(|fault| !fault.causes.is_empty());
        }
    }
}

fn subject(health: &GpuHealth, xid: &Xid) -> Subject {
    let subject = inventory::subject(&health.ledger, Some(xid.address));
    if xid.is_of_switch {
        Subject { name: format!("the NVSwitch at {}", xid.address), ..subject }
    } else {
        subject
    }
}

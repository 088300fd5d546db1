//! Counts each Xid once, and decides what it calls for.

use std::time::Duration;

use super::{
    Cause, DriverEvent, GpuReason, GpuRule, Inputs, Ledger, examine, is_from_table,
    memory::{Tally, UnconfirmedXid},
    reason::DRIVER_REQUEST,
    table,
};
use crate::{
    checks::nvidia::{
        NVML,
        model::{DriverMessage, Recovery, Xid, XidCount},
    },
    engine::{LogLine, MAX_PODS, Part},
    model::{Action, Component, PciAddress},
};

const MAX_TALLIES: usize = 1024;
const MAX_UNCONFIRMED: usize = 256;
/// Far longer than NVML's copy of an Xid can trail the kernel log's.
const DUPLICATES_WITHIN: Duration = Duration::from_secs(600);

/// Where an Xid came from. Most come twice, from the kernel log and from NVML.
#[derive(Clone, Copy, PartialEq)]
enum Channel {
    /// The kernel log, from before the check first read it in this boot.
    Backlog,
    KernelLog,
    Nvml,
}

impl GpuRule {
    pub(super) fn take_kernel_log(&mut self, ledger: &mut Ledger, log: &[LogLine<'_>], inputs: &Inputs<'_>) {
        for line in log {
            let channel = if line.is_backlog { Channel::Backlog } else { Channel::KernelLog };
            match self.parser.parse(line.text) {
                Some(DriverMessage::Xid(xid)) => self.take_xid(ledger, &xid, channel, inputs),
                Some(DriverMessage::Identity { address, uuid, serial }) => {
                    if let Some(device) = self.memory.device(address) {
                        device.uuid = device.uuid.take().or(uuid);
                        device.serial = device.serial.take().or(serial);
                    }
                }
                None => {}
            }
        }
    }

    pub(super) fn take_nvml_events(&mut self, ledger: &mut Ledger, xids: &[Xid], inputs: &Inputs<'_>) {
        xids.iter().for_each(|xid| self.take_xid(ledger, xid, Channel::Nvml, inputs));
    }

    fn take_xid(&mut self, ledger: &mut Ledger, xid: &Xid, channel: Channel, inputs: &Inputs<'_>) {
        let address = self.full_address(xid.address);
        let xid = Xid { address, ..xid.clone() };
        let is_old = channel == Channel::Backlog;
        // The second copy adds no event, but only the kernel log gives the details.
        let is_new = xid.is_counted && self.count(&xid, channel, inputs);
        if !inputs.is_enabled || (channel == Channel::Nvml && !is_new) {
            return;
        }
        let cause = match xid.recovery {
            Some(Recovery::None) => return self.take_recovery(ledger, address, is_old, inputs),
            recovery => recovery.and_then(table::request),
        };
        let cause = cause.unwrap_or_else(|| self.cause(&xid, is_new && !is_old, inputs));
        if !cause.action.is_fault() {
            if !is_old
                && xid.code != Xid::RECOVERY_CHANGED
                && !self.warnings.prolong(address, &cause, inputs.uptime)
            {
                let pods = self.inventory.pods(address, xid.gpu_instance);
                self.warnings.add(self.part(&xid), &cause, pods, inputs.uptime);
            }
            return;
        }
        let mut pods = if is_old { Vec::new() } else { self.inventory.pods(address, None) };
        pods.truncate(MAX_PODS);
        if !is_old {
            self.driver_events.insert(address, DriverEvent { at: inputs.uptime, is_recovery: false });
        }
        let asks_driver = is_from_table(&cause)
            && cause.action == Action::Reset
            && examine::may_report_recovery(address, inputs.sources);
        let (part, waiting) = (self.part(&xid), &mut self.memory.unconfirmed);
        if !is_old && !asks_driver {
            ledger.raise(&part, cause, &pods, inputs.now);
        } else if !xid.is_of_switch && waiting.len() < MAX_UNCONFIRMED {
            waiting.retain(|known| known.address != address || !known.cause.has_reason_of(&cause));
            waiting.push(UnconfirmedXid { address, cause, is_old, energy_joules: part.reset_counter, pods });
        }
    }

    fn part(&self, xid: &Xid) -> Part {
        let part = self.memory.part(Some(xid.address));
        if xid.is_of_switch {
            Part { name: format!("the NVSwitch at {}", xid.address), ..part }
        } else {
            part
        }
    }

    /// The kernel log leaves out the function, which in a guest need not be 0.
    fn full_address(&self, address: PciAddress) -> PciAddress {
        let known = self.memory.devices.iter().filter(|device| device.was_seen());
        let in_slot: Vec<PciAddress> =
            known.map(|device| device.address).filter(|known| known.slot() == address).collect();
        if let [only] = in_slot.as_slice() { *only } else { address }
    }

    /// False if the other channel has told of it already.
    fn count(&mut self, xid: &Xid, channel: Channel, inputs: &Inputs<'_>) -> bool {
        let tallies = &mut self.memory.tallies;
        let (address, code, of_switch) = (xid.address, xid.code, xid.is_of_switch);
        let is_its = |Tally { counted, .. }: &Tally| {
            (counted.address, counted.code, counted.of_switch) == (address, code, of_switch)
        };
        if tallies.len() < MAX_TALLIES && !tallies.iter().any(is_its) {
            let counted = XidCount { address, code, of_switch, count: 0, last_seen: inputs.now };
            tallies.push(Tally { counted, lead: 0 });
        }
        let Some(tally) = tallies.iter_mut().find(|tally| is_its(tally)) else { return true };
        if inputs.now.duration_since(tally.counted.last_seen).unsigned_abs()
            > DUPLICATES_WITHIN + inputs.settings.nvml.interval
        {
            tally.lead = 0;
        }
        let step = match channel {
            Channel::Nvml => -1,
            // NVML never tells of what came while it was not listening.
            Channel::KernelLog if inputs.sources.get(NVML).data().is_some() || tally.lead < 0 => 1,
            Channel::KernelLog | Channel::Backlog => 0,
        };
        let is_duplicate = tally.lead.signum() * step < 0;
        tally.lead = tally.lead.saturating_add(step);
        tally.counted.last_seen = inputs.now;
        tally.counted.count = tally.counted.count.saturating_add(u64::from(!is_duplicate));
        !is_duplicate
    }

    /// By the settings if they have a rule for the code, and else by the table.
    fn cause(&mut self, xid: &Xid, is_another: bool, inputs: &Inputs<'_>) -> Cause {
        let mut usual = table::cause(xid);
        let Some(rule) = inputs.settings.gpu.xids.get(&xid.code) else { return usual };
        let reason =
            if xid.is_of_switch { GpuReason::SwitchXid(xid.code) } else { GpuReason::ChosenXid(xid.code) };
        if rule.count == 1 {
            return Cause::new(reason, rule.action, usual.text);
        }
        let times = self.recent.entry((xid.address, xid.code)).or_default();
        if is_another {
            times.push_back(inputs.uptime);
        }
        while times.len() > rule.count
            || times.front().is_some_and(|&then| then + rule.window < inputs.uptime)
        {
            times.pop_front();
        }
        if times.len() < rule.count {
            usual.action = usual.action.min(Action::RestartJob);
            return usual;
        }
        let window = humantime::format_duration(rule.window);
        Cause::new(reason, rule.action, format!("{}, {} times in {window}", usual.text, rule.count))
    }

    /// The driver withdraws its request, and with that whatever the table made of the same trouble.
    fn take_recovery(&mut self, ledger: &mut Ledger, address: PciAddress, is_old: bool, inputs: &Inputs<'_>) {
        let is_request = |cause: &Cause| cause.reason() == Some(DRIVER_REQUEST);
        self.memory
            .unconfirmed
            .retain(|xid| xid.address != address || !(is_request(&xid.cause) || is_from_table(&xid.cause)));
        if is_old {
            return;
        }
        let component = Component::pci(address);
        self.driver_events.insert(address, DriverEvent { at: inputs.uptime, is_recovery: true });
        ledger.unsilence(&component, DRIVER_REQUEST);
        ledger.withdraw(&component, |cause| {
            is_request(cause) || (is_from_table(cause) && cause.action <= Action::Reset)
        });
        // What the table takes for worse ends too, once the GPU is seen to answer.
        ledger.mark_reset(&component);
    }
}

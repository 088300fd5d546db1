//! Merges the kernel log, NVML and the PCI bus into one finding for each thing that is wrong with a GPU.

mod events;
mod examine;
mod inventory;
mod memory;
mod reason;
mod table;
mod warnings;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use inventory::Inventory;
use jiff::Timestamp;
use memory::Memory;
use reason::{GpuReason, Symptom};
use warnings::Warnings;

use super::{
    GPU, GPU_USERS, NVML, SPEC, XIDS, gpus,
    kernel_log::Parser,
    model::{Recovery, Xid},
    settings::NvidiaSettings,
};
use crate::{
    engine::{self, Assessment, Conclusion, Context, FaultRule, LogLine, Part, StateSection},
    model::{Action, Component, KMSG, NodeMetadata, PCI, PciAddress, Reading, Sections, Snapshot, Spec},
};

type Cause = engine::Cause<GpuReason>;
type Ledger = engine::Ledger<GpuReason>;
type Observation = engine::Observation<GpuReason>;

/// All that the check judges by.
struct Inputs<'a> {
    sources: &'a Snapshot,
    settings: &'a NvidiaSettings,
    is_enabled: bool,
    node: Option<&'a NodeMetadata>,
    uptime: Duration,
    now: Timestamp,
}

/// The driver's last message that raised or withdrew a cause of one GPU. A reading from before it is out of date.
#[derive(Clone, Copy)]
struct DriverEvent {
    at: Duration,
    is_recovery: bool,
}

#[derive(Default)]
pub(super) struct GpuRule {
    memory: Memory,
    parser: Parser,
    inventory: Inventory,
    warnings: Warnings,
    driver_events: BTreeMap<PciAddress, DriverEvent>,
    /// When the codes that have a count and a window in the settings last came.
    recent: BTreeMap<(PciAddress, u32), VecDeque<Duration>>,
    missing_since: BTreeMap<(Option<PciAddress>, Symptom), Duration>,
}

impl FaultRule for GpuRule {
    type Reason = GpuReason;
    type Memory = Memory;

    const SPEC: &'static Spec = &SPEC;
    const STATE: StateSection = StateSection::TopLevel;

    fn new(memory: Memory) -> Self {
        Self { memory, ..Self::default() }
    }

    fn memory(&self) -> &Memory {
        &self.memory
    }

    fn assess(&mut self, ledger: &mut Ledger, log: &[LogLine<'_>], context: &Context<'_>) -> Assessment {
        let inputs = Inputs {
            sources: context.sources,
            settings: &context.settings.group(),
            is_enabled: context.settings.check(&SPEC).enabled,
            node: context.node,
            uptime: context.now.uptime,
            now: context.now.time,
        };
        self.take_kernel_log(ledger, log, &inputs);
        if let Some(xids) = context.message::<Vec<Xid>>() {
            self.take_nvml_events(ledger, xids, &inputs);
        }
        self.inventory.update(&mut self.memory, context.sources);
        let warnings = if inputs.is_enabled {
            self.judge_all(ledger, &inputs);
            self.warnings.standing(&self.inventory, &self.memory, &inputs)
        } else {
            self.memory.unconfirmed.clear();
            self.warnings = Warnings::default();
            Vec::new()
        };
        let mut sections = Sections::default();
        sections.set(XIDS, self.memory.tallies.iter().map(|tally| tally.counted.clone()).collect());
        sections.set(GPU_USERS, self.inventory.users().to_vec());
        Assessment { conclusion: conclude(context.sources), warnings, sections }
    }

    fn acknowledged(&mut self, component: &Component) {
        self.memory.unconfirmed.retain(|xid| Some(xid.address) != component.address);
    }

    /// Not while a GPU is away that may yet turn out to be missing.
    fn disproves(&self, _: &str, _: &Context<'_>) -> bool {
        self.missing_since.is_empty()
    }
}

impl GpuRule {
    fn judge_all(&mut self, ledger: &mut Ledger, inputs: &Inputs<'_>) {
        let mut addresses: BTreeSet<PciAddress> =
            ledger.faults().iter().filter_map(|fault| fault.component.address).collect();
        addresses.extend(self.memory.devices.iter().map(|device| device.address));
        addresses.extend(self.memory.unconfirmed.iter().map(|xid| xid.address));
        for address in addresses {
            self.judge(ledger, address, inputs);
        }
        // The count comes last, since a GPU that is missing by name explains it.
        let seen = self.count_gpus(ledger, inputs);
        ledger.observe(&self.memory.part(None), &seen, &[], inputs.now);
    }

    fn judge(&mut self, ledger: &mut Ledger, address: PciAddress, inputs: &Inputs<'_>) {
        let (seen, part) = (self.examine(ledger, address, inputs), self.memory.part(Some(address)));
        ledger.heal(&part.component, &seen);
        let recovery = examine::in_nvml(address, inputs.sources).and_then(|gpu| gpu.readings.recovery_action);
        if seen.works && recovery == Some(Recovery::None) {
            // The driver says that it needs nothing, which beats the table's call for a reset.
            ledger.withdraw(&part.component, |cause| is_from_table(cause) && cause.action == Action::Reset);
        }
        self.settle_unconfirmed(ledger, &part, &seen, inputs);
        let pods = self.inventory.pods(address, None);
        for cause in seen.present {
            ledger.raise(&part, cause, &pods, inputs.now);
        }
        ledger.add_late_pods(&part.component, &pods, inputs.now);
    }

    /// Each of the GPU's unconfirmed Xids becomes a fault, or a warning, or nothing, or waits for a reading.
    fn settle_unconfirmed(
        &mut self,
        ledger: &mut Ledger,
        part: &Part,
        seen: &Observation,
        inputs: &Inputs<'_>,
    ) {
        let Some(address) = part.component.address else { return };
        let cannot_ask_driver = !examine::may_report_recovery(address, inputs.sources);
        let is_healthy = seen.works && seen.present.is_empty();
        let energy = examine::in_nvml(address, inputs.sources).and_then(|gpu| gpu.readings.energy_joules);
        let waiting: Vec<_> = self.memory.unconfirmed.extract_if(.., |xid| xid.address == address).collect();
        for xid in waiting {
            let part = Part { reset_counter: xid.energy_joules, ..part.clone() };
            let is_confirmed = !seen.present.is_empty() || examine::has_failed(&xid, inputs.sources);
            let was_reset = energy.zip(xid.energy_joules).is_some_and(|(now, then)| now < then);
            if is_confirmed || (!xid.is_old && cannot_ask_driver && !was_reset) {
                ledger.raise(&part, xid.cause, &xid.pods, inputs.now);
            } else if is_healthy && !xid.is_old && !was_reset {
                self.warnings.add_excused(part, xid, inputs.uptime);
            } else if !is_healthy {
                self.memory.unconfirmed.push(xid);
            }
        }
    }
}

fn is_from_table(cause: &Cause) -> bool {
    matches!(cause.reason(), Some(GpuReason::Xid(_)))
}

fn symptom(symptom: Symptom, action: Action, text: impl Into<String>) -> Cause {
    Cause::new(GpuReason::Symptom(symptom), action, text)
}

fn conclude(sources: &Snapshot) -> Conclusion {
    let (nvml, bus, gpus) = (sources.get(NVML), sources.get(PCI), gpus(sources));
    if nvml.is_pending() || bus.is_pending() {
        return Conclusion::Pending;
    }
    if let Some((index, error)) = gpus.iter().find_map(|gpu| Some((gpu.index, gpu.error.as_ref()?))) {
        return Conclusion::Unknown(format!(
            "GPU {index} does not answer ({error}), and nothing else shows a fault"
        ));
    }
    if !gpus.is_empty() {
        let without_log =
            if sources.get(KMSG).data().is_none() { "; the kernel log is not being read" } else { "" };
        return Conclusion::Healthy(format!("no fault on {} GPU(s){without_log}", gpus.len()));
    }
    let unknown = |why: Option<&str>| Conclusion::Unknown(why.unwrap_or("NVML lists no GPU").to_owned());
    let on_bus: Vec<_> = sources.pci_devices(GPU).collect();
    if !bus.is_conclusive() {
        unknown(bus.health().reason())
    } else if matches!(nvml, Reading::Failed { .. }) || !on_bus.iter().all(|gpu| gpu.is_passed_through()) {
        unknown(nvml.health().reason())
    } else if on_bus.is_empty() {
        Conclusion::NoDevice("there is no NVIDIA GPU".to_owned())
    } else {
        Conclusion::NoDevice("every GPU is passed through to a guest".to_owned())
    }
}

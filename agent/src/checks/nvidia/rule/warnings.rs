//! The findings that set no taint: jobs' own faults, and a GPU that works but not as well as it should.

use std::{collections::BTreeMap, time::Duration};

use super::{Cause, Inputs, Inventory, Memory, memory::UnconfirmedXid};
use crate::{
    checks::nvidia::{
        GPU, gpus,
        model::{Gpu, Recovery},
    },
    engine::{Part, Reason, Warning},
    model::{Action, PciAddress, PodName},
};

/// An Xid's warning ends this long after the last of its kind.
const KEPT_FOR: Duration = Duration::from_secs(600);
const MAX_FROM_XIDS: usize = 64;
const HARDWARE_SLOWDOWNS: [&str; 3] = ["hw_slowdown", "hw_thermal_slowdown", "hw_power_brake_slowdown"];

#[derive(Default)]
pub(super) struct Warnings {
    /// With when each last came, the latest last.
    from_xids: Vec<(Duration, Warning)>,
    slowed_since: BTreeMap<PciAddress, Duration>,
    most_links_up: BTreeMap<PciAddress, usize>,
}

fn links_up(gpu: &Gpu) -> usize {
    gpu.readings.nvlink.up.values().filter(|&&is_up| is_up).count()
}

impl Warnings {
    /// Makes the warning for this cause last longer, so that a storm is one warning. False if there is none.
    pub(super) fn prolong(&mut self, address: PciAddress, cause: &Cause, at: Duration) -> bool {
        let reason = cause.name();
        let is_its = |(_, warning): &mut (Duration, Warning)| {
            warning.part.component.address == Some(address) && warning.reason == reason
        };
        let found = self.from_xids.extract_if(.., is_its).next();
        found.map(|(_, warning)| self.from_xids.push((at, warning))).is_some()
    }

    pub(super) fn add(&mut self, part: Part, cause: &Cause, pods: Vec<PodName>, at: Duration) {
        if self.from_xids.len() < MAX_FROM_XIDS {
            let error_code = cause.reason().and_then(Reason::error_code);
            let warning = Warning::new(part, cause.name(), &cause.text);
            self.from_xids.push((at, Warning { action: cause.action, pods, error_code, ..warning }));
        }
    }

    /// For an Xid that the table takes for a fault, and the driver does not.
    pub(super) fn add_excused(&mut self, part: Part, xid: UnconfirmedXid, at: Duration) {
        let UnconfirmedXid { address, mut cause, pods, .. } = xid;
        if !self.prolong(address, &cause, at) {
            cause.action = Action::RestartJob;
            cause.text += ", for which the driver asks for no recovery";
            self.add(part, &cause, pods, at);
        }
    }

    /// All that stand now: those from the GPUs' present state, and then those from Xids.
    pub(super) fn standing(
        &mut self,
        inventory: &Inventory,
        memory: &Memory,
        inputs: &Inputs<'_>,
    ) -> Vec<Warning> {
        self.from_xids.retain(|&(last, _)| last + KEPT_FOR > inputs.uptime);
        let from_states =
            self.degradations(inventory, inputs).into_iter().map(|(address, reason, text)| Warning {
                pods: inventory.pods(address, None),
                ..Warning::new(memory.part(Some(address)), reason, text)
            });
        from_states.chain(self.from_xids.iter().map(|(_, warning)| warning.clone())).collect()
    }

    /// Each with its GPU, its reason and its text.
    fn degradations(
        &mut self,
        inventory: &Inventory,
        inputs: &Inputs<'_>,
    ) -> Vec<(PciAddress, &'static str, String)> {
        let mut found = Vec::new();
        for device in inputs.sources.pci_devices(GPU) {
            let lanes = device.link.as_ref().and_then(|link| link.lanes.zip(link.possible_lanes));
            if let Some((lanes, possible)) = lanes.filter(|(lanes, possible)| lanes < possible) {
                found.push((
                    device.address,
                    "NarrowLink",
                    format!("its PCIe link has {lanes} of {possible} lanes"),
                ));
            }
        }
        let mut slowed = BTreeMap::new();
        for (address, gpu) in gpus(inputs.sources).iter().filter_map(|gpu| Some((gpu.identity.address?, gpu)))
        {
            let readings = &gpu.readings;
            if HARDWARE_SLOWDOWNS.iter().any(|&reason| readings.throttled.get(reason) == Some(&true)) {
                let since = *slowed
                    .entry(address)
                    .or_insert(*self.slowed_since.get(&address).unwrap_or(&inputs.uptime));
                if since + inputs.settings.gpu.slowdown_for <= inputs.uptime {
                    found.push((
                        address,
                        "HardwareSlowdown",
                        "the hardware keeps its clocks down; check cooling and power".to_owned(),
                    ));
                }
            }
            if readings.recovery_action == Some(Recovery::RecoverImex) {
                found.push((
                    address,
                    "IMEXDomain",
                    "the driver asks for its IMEX domain to be recovered".to_owned(),
                ));
            }
            // A card with no bridge has no link up, and MIG takes them down on purpose.
            if readings.mig_enabled != Some(true) && !readings.nvlink.up.is_empty() {
                let up = links_up(gpu);
                let peers =
                    inventory.last_good().filter(|peer| up > 0 && peer.identity.name == gpu.identity.name);
                let most = self.most_links_up.entry(address).or_default();
                *most = up.max(*most);
                let expected = peers.map(links_up).fold(*most, usize::max);
                if up < expected {
                    found.push((address, "NVLinkDown", format!("{up} of its {expected} NVLinks are up")));
                }
            }
        }
        self.slowed_since = slowed;
        found
    }
}

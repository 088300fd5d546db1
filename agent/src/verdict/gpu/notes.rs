//! The findings that set no taint: jobs' own faults, and a GPU that works but not as well as it should.

use std::{collections::BTreeMap, time::Duration};

use super::{Look, inventory, inventory::Inventory, xid_of};
use crate::{
    model::{Action, Cause, Finding, Gpu, Ledger, Origin, PciAddress, PciKind, PodName, Recovery, Suspicion},
    verdict::ledger::{MAX_PODS, Subject, new_id, tell},
};

/// An Xid's finding ends this long after the last of its kind.
const KEPT_FOR: Duration = Duration::from_secs(600);
const MAX_OF_EVENTS: usize = 64;
const HARDWARE_SLOWDOWNS: [&str; 3] = ["hw_slowdown", "hw_thermal_slowdown", "hw_power_brake_slowdown"];

#[derive(Default)]
pub(super) struct Notes {
    /// With when each last came, the latest last.
    of_events: Vec<(Duration, Finding)>,
    of_states: Vec<Finding>,
    slowed_since: BTreeMap<PciAddress, Duration>,
    most_links_up: BTreeMap<PciAddress, usize>,
}

fn finding(
    subject: Subject,
    reason: String,
    what: &str,
    action: Action,
    mut pods: Vec<PodName>,
    look: &Look<'_>,
) -> Finding {
    let message = tell(&subject.name, what, &pods, action);
    pods.truncate(MAX_PODS);
    let Subject { check, address, uuid, .. } = subject;
    let id = new_id(address, &reason, look.now);
    Finding { id, check, address, uuid, reason, action, message, pods, since: look.now, xid: None }
}

fn links_up(gpu: &Gpu) -> usize {
    gpu.readings.nvlink.up.values().filter(|&&is_up| is_up).count()
}

impl Notes {
    pub(super) fn findings(&self) -> impl Iterator<Item = Finding> {
        self.of_states.iter().chain(self.of_events.iter().map(|(_, finding)| finding)).cloned()
    }

    /// Whether there is a finding for this already, which then lasts longer. So a storm is one finding.
    pub(super) fn repeats(&mut self, address: PciAddress, origin: Origin, look: &Look<'_>) -> bool {
        let reason = origin.reason();
        let is_its = |(_, finding): &mut (Duration, Finding)| {
            finding.address == Some(address) && finding.reason == reason
        };
        let found = self.of_events.extract_if(.., is_its).next();
        found.map(|(_, finding)| self.of_events.push((look.at, finding))).is_some()
    }

    pub(super) fn add(&mut self, subject: Subject, cause: &Cause, pods: Vec<PodName>, look: &Look<'_>) {
        if self.of_events.len() < MAX_OF_EVENTS {
            let finding = finding(subject, cause.origin.reason(), &cause.text, cause.action, pods, look);
            self.of_events.push((look.at, Finding { xid: xid_of(cause), ..finding }));
        }
    }

    /// For an Xid that the table takes for a fault, and the driver does not.
    pub(super) fn excused(
        &mut self,
        subject: Subject,
        Suspicion { address, cause, pods, .. }: Suspicion,
        look: &Look<'_>,
    ) {
        if !self.repeats(address, cause.origin, look) {
            let text = format!("{}, for which the driver asks for no recovery", cause.text);
            self.add(subject, &Cause { action: Action::RestartJob, text, ..cause }, pods, look);
        }
    }

    pub(super) fn step(&mut self, inventory: &Inventory, ledger: &Ledger, look: &Look<'_>) {
        self.of_events.retain(|&(last, _)| last + KEPT_FOR > look.at);
        let mut earlier = std::mem::take(&mut self.of_states);
        for (address, reason, what) in self.weaknesses(inventory, look) {
            let known = earlier
                .extract_if(.., |known| known.address == Some(address) && known.reason == reason)
                .next();
            self.of_states.push(known.unwrap_or_else(|| {
                let subject = inventory::subject(ledger, Some(address));
                finding(subject, reason.to_owned(), &what, Action::None, inventory.pods(address, None), look)
            }));
        }
    }

    fn weaknesses(
        &mut self,
        inventory: &Inventory,
        look: &Look<'_>,
    ) -> Vec<(PciAddress, &'static str, String)> {
        let mut found = Vec::new();
        for device in look.sources.pci_devices(PciKind::Gpu) {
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
        for (address, gpu) in look.sources.gpus().iter().filter_map(|gpu| Some((gpu.identity.address?, gpu)))
        {
            let readings = &gpu.readings;
            if HARDWARE_SLOWDOWNS.iter().any(|&reason| readings.throttled.get(reason) == Some(&true)) {
                let since =
                    *slowed.entry(address).or_insert(*self.slowed_since.get(&address).unwrap_or(&look.at));
                if since + look.settings.gpu.slowdown_for <= look.at {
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

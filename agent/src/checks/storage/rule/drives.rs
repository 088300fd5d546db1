//! Judges one drive.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Symptom;
use crate::{
    checks::storage::{
        DRIVES,
        model::{Drive, Smart},
        settings::StorageSettings,
    },
    engine::{Cause, Context, Ledger, Observation, Part, Timers},
    model::{Action, Component, PCI, PciAddress, PciDevice},
};

/// A reset takes up to two minutes. A drive is dead if it stays in one for this many times `storage.missingFor`.
const PATIENCE: u32 = 10;

/// A drive that has been seen, as it last was.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Known {
    pub(super) name: String,
    pub(super) model: Option<String>,
    pub(super) serial: Option<String>,
    pub(super) disks: Vec<String>,
    /// The line with which the driver gave it up in this boot.
    pub(super) last_line: Option<String>,
    /// If not, it is known for its fault, or since it is still on the bus and has not started.
    pub(super) is_of_this_boot: bool,
}

impl Known {
    /// A dead drive has lost its disks.
    pub(super) fn of(drive: &Drive, before: Option<Self>) -> Self {
        let before = before.filter(|it| it.is_of_this_boot && !drive.is("live"));
        let (disks, last_line) = before.map_or((drive.disks.clone(), None), |it| (it.disks, it.last_line));
        let (name, model, serial) = (drive.name.clone(), drive.model.clone(), drive.serial.clone());
        Self { name, model, serial, disks, last_line, is_of_this_boot: true }
    }

    pub(super) fn part(&self, address: PciAddress) -> Part {
        let model = self.model.as_ref().map(|model| format!(" ({model})")).unwrap_or_default();
        let name = format!("the drive {} at {address}{model}", self.name);
        Part { serial: self.serial.clone(), ..Part::new(Component::pci(address), name) }
    }
}

pub(super) struct Examination {
    pub(super) seen: Observation<Symptom>,
    /// Whether it is dead or gone, even if not yet for long enough.
    pub(super) is_failing: bool,
}

pub(super) fn examine(
    address: PciAddress,
    known: &Known,
    timers: &mut Timers<(Component, Symptom)>,
    ledger: &Ledger<Symptom>,
    context: &Context<'_>,
) -> Examination {
    let (sources, component) = (context.sources, Component::pci(address));
    let missing_for = context.settings.group::<StorageSettings>().storage.missing_for;
    let mut lasts = |symptom: Symptom, holds: bool, length: Duration| {
        timers.has_lasted((component.clone(), symptom), holds, length, context.now.uptime)
    };
    let drives = sources.get(DRIVES).items();
    let drive = drives.iter().find(|drive| drive.address == address);
    let on_bus = sources.get(PCI).items().iter().find(|device| device.address == address);
    let is_unlisted = drive.is_none() && sources.get(DRIVES).is_conclusive();
    let fault = ledger.fault(&component);
    let has_rebooted = fault.is_some_and(|fault| ledger.has_survived_reboot(fault));
    // A cut of its power often brings a controller back. If that has not helped, another will not.
    let repair = |symptom: Symptom, text: &str| match has_rebooted {
        true => Cause::new(symptom, Action::Replace, format!("{text}, even after a reboot")),
        false => Cause::new(symptom, Action::Reboot, text),
    };
    let mut seen = Observation::default();

    // One that is only unlisted may have been given to a program in user space, or to a guest.
    let is_guests = on_bus.is_some_and(PciDevice::is_passed_through);
    let has_no_driver = is_unlisted && on_bus.is_some_and(|device| device.driver.is_none());
    let is_given_up =
        has_no_driver && (known.last_line.is_some() || (has_rebooted && !known.is_of_this_boot));
    let patience =
        if is_given_up && known.last_line.is_some() { missing_for } else { PATIENCE * missing_for };
    let is_stuck = drive.is_some_and(|drive| drive.state.is_some() && !drive.is("live"));
    let is_dead = (drive.is_some_and(|drive| drive.is("dead")) || is_given_up) && known.is_of_this_boot;
    if lasts(Symptom::Dead, is_stuck || is_given_up, patience) || is_dead {
        let mut cause = repair(Symptom::Dead, "its controller does not answer");
        cause.log_line.clone_from(&known.last_line);
        seen.present.push(cause);
    }
    let is_gone = is_unlisted && on_bus.is_none() && sources.get(PCI).data().is_some();
    if lasts(Symptom::Missing, is_gone, missing_for) {
        seen.present.push(repair(Symptom::Missing, "it is gone from the PCI bus"));
    }
    if drive.is_some_and(|drive| drive.is("live")) || is_guests {
        seen.absent.extend([Symptom::Dead, Symptom::Missing]);
    }
    if let Some(smart) = drive.and_then(|drive| drive.smart) {
        let cause = critical_warning(smart);
        seen.absent.extend(cause.is_none().then_some(Symptom::CriticalWarning));
        seen.present.extend(cause);
    }

    // It has another address since the reboot, or its successor has.
    let live = drives.iter().filter(|drive| drive.is("live")).count();
    let is_replaced = is_unlisted && fault.is_some_and(|fault| live >= fault.peers.max(1));
    if is_replaced {
        let absent = vec![Symptom::Dead, Symptom::Missing, Symptom::CriticalWarning];
        seen = Observation { absent, works: true, is_new_part: true, ..Observation::default() };
    }
    Examination { seen, is_failing: is_stuck || is_given_up || is_gone }
}

/// Many drives call themselves unreliable once they have passed their rated life, and go on working.
fn critical_warning(smart: Smart) -> Option<Cause<Symptom>> {
    let is_only_worn = smart.used_percent >= 100 && smart.media_errors == 0;
    let all = [
        (Smart::READ_ONLY, "it has made itself read-only", false),
        (Smart::UNRELIABLE, "it is no longer reliable", is_only_worn),
        (Smart::LOW_SPARE, "its spare capacity is nearly spent", true),
        (Smart::BACKUP_FAILED, "its protection against a loss of power has failed", true),
    ];
    let found: Vec<_> = all.into_iter().filter(|&(bit, ..)| smart.warns_of(bit)).collect();
    let texts: Vec<&str> = found.iter().map(|&(_, text, _)| text).collect();
    let cause = Cause::new(
        Symptom::CriticalWarning,
        Action::Replace,
        format!("SMART says that {}", texts.join(", and ")),
    );
    (!found.is_empty()).then(|| cause.that_can_wait(found.iter().all(|&(.., can_wait)| can_wait)))
}

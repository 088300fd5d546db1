//! A local drive that has failed is a fault, and so is a filesystem of the node's own that has stopped. Trouble with
//! a pod's volume or a file server only warns, since the node is as good as any other.

mod drives;
mod filesystems;

use std::collections::BTreeMap;

use drives::{Examination, Known};
use filesystems::{FailingDrive, Stopped};
use serde::{Deserialize, Serialize};

use super::{
    DRIVES, FILESYSTEMS, SPEC,
    kernel_log::{self, Said},
    model::Smart,
    read::drives::disk,
};
use crate::{
    engine::{
        Assessment, Conclusion, Context, Ends, FaultRule, Ledger, LogLine, Part, Reason, RecentWarnings,
        StandingFault, Timers, Warning,
    },
    model::{
        Action, Component, Health, KMSG, PCI, PciAddress, PciDevice, PodName, Snapshot, Spec, Suspect,
        named_enum, text::printable,
    },
};

const MAX_KNOWN_DRIVES: usize = 256;
/// Of the lines that wait for the first readings.
const MAX_WAITING: usize = 1024;
const NVME_CLASS: &str = "0108";
const SERVER_SILENT: &str = "ServerNotResponding";

named_enum! {
    Symptom {
        Dead = "DriveDead",
        Missing = "DriveMissing",
        CriticalWarning = "CriticalWarning",
        Stopped = "FilesystemStopped",
    }
}

impl Reason for Symptom {
    fn is_event(self) -> bool {
        false
    }

    /// Each ends when a reading shows that it is over.
    fn ends(self, _: Action) -> Ends {
        Ends::NewPart
    }

    fn suspect(self) -> Suspect {
        if self == Self::Stopped { Suspect::Unclear } else { Suspect::Hardware }
    }
}

/// What the rule stores until the next boot.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Memory {
    drives: BTreeMap<PciAddress, Known>,
    /// The controllers that the driver has found and not started, by the names that it has given them.
    starting: BTreeMap<String, PciAddress>,
    stopped: Stopped,
    warnings: RecentWarnings,
}

#[derive(Default)]
pub(super) struct StorageRule {
    memory: Memory,
    timers: Timers<(Component, Symptom)>,
    filesystems: filesystems::Judge,
    /// Lines about errors, each with its time, until it is known which devices matter.
    waiting: Vec<(String, jiff::Timestamp)>,
}

impl FaultRule for StorageRule {
    type Reason = Symptom;
    type Memory = Memory;

    const SPEC: &'static Spec = &SPEC;

    fn new(memory: Memory) -> Self {
        Self { memory, ..Self::default() }
    }

    fn memory(&self) -> &Memory {
        &self.memory
    }

    fn after_reboot(Memory { mut drives, .. }: Memory) -> Memory {
        for known in drives.values_mut() {
            known.is_of_this_boot = false;
            known.last_line = None;
            // Other drives may have those names now.
            known.disks.clear();
        }
        Memory { drives, ..Memory::default() }
    }

    fn assess(
        &mut self,
        ledger: &mut Ledger<Symptom>,
        log: &[LogLine<'_>],
        context: &Context<'_>,
    ) -> Assessment {
        let (sources, now) = (context.sources, context.now.time);
        self.memory.drives.retain(|&at, known| {
            known.is_of_this_boot || ledger.fault(&Component::pci(at)).is_some() || may_yet_start(at, sources)
        });
        if context.is_fresh(DRIVES) {
            for drive in sources.get(DRIVES).items() {
                let known = Known::of(drive, self.memory.drives.remove(&drive.address));
                if self.memory.drives.len() < MAX_KNOWN_DRIVES {
                    self.memory.drives.insert(drive.address, known);
                }
            }
        }
        self.take_lines(log, sources);
        let (failing, mut warnings) = self.judge_drives(ledger, context);
        let Memory { drives, stopped, .. } = &mut self.memory;
        let has_drive = |disk: &String| drives.values().any(|known| known.disks.contains(disk));
        warnings.extend(self.filesystems.judge(stopped, &failing, has_drive, ledger, context));

        // What has failed has had errors too.
        let mut recent = self.memory.warnings.within(RecentWarnings::HOUR, now);
        recent.retain(|it| {
            ledger.fault(&it.part.component).is_none()
                && warnings.iter().all(|told| told.part.component != it.part.component)
        });
        warnings.extend(recent);
        Assessment { warnings, ..conclude(sources).into() }
    }

    fn take_over(
        &mut self,
        ledger: &mut Ledger<Symptom>,
        standing: &[StandingFault],
        context: &Context<'_>,
    ) -> bool {
        for fault in standing.iter().filter(|fault| fault.is_of_this_boot) {
            filesystems::take_over(&mut self.memory.stopped, ledger, fault, context);
        }
        context.sources.get(FILESYSTEMS).is_conclusive()
    }

    /// Without the state file, a drive that is gone looks like one that was never there.
    fn disproves(&self, message: &str, context: &Context<'_>) -> bool {
        let drives = context.sources.get(DRIVES).items();
        let mut addresses = message.split(' ').filter_map(|word| word.parse::<PciAddress>().ok());
        let is_sound = |address| {
            drives.iter().any(|it| {
                it.address == address && it.is("live") && (it.smart.is_some() || !message.contains("SMART"))
            })
        };
        !context.sources.get(KMSG).is_pending() && addresses.all(is_sound)
    }
}

impl Memory {
    /// Keeps the line with which the driver gave a known drive up, until it tries that drive again or starts it.
    fn follow_driver(&mut self, said: &Said<'_>, line: &LogLine<'_>) {
        let failure = Some(line.record.line());
        let (address, last_line) = match *said {
            Said::DriveFound(name, address) => {
                self.starting.retain(|other, at| other != name && *at != address);
                if self.starting.len() < MAX_KNOWN_DRIVES {
                    self.starting.insert(name.to_owned(), address);
                }
                if let Some(known) = self.drives.get_mut(&address).filter(|known| !known.is_of_this_boot) {
                    known.name = printable(name);
                }
                (Some(address), None)
            }
            Said::DriveStarted(name) => (self.starting.remove(name), None),
            Said::DriveNotReady(name) => (self.starting.get(name).copied(), failure),
            Said::ProbeFailed(address) => (Some(address), failure),
            Said::DriveDied(name) => {
                // A name from before the agent knew the drive may have been another's.
                let mut running = self.drives.iter().filter(|(_, it)| it.is_of_this_boot && !line.is_backlog);
                let named = running.find(|(_, it)| it.name == name).map(|(address, _)| address);
                (self.starting.get(name).or(named).copied(), failure)
            }
            _ => return,
        };
        if let Some(known) = address.and_then(|address| self.drives.get_mut(&address)) {
            known.last_line = last_line;
        }
    }
}

impl StorageRule {
    fn take_lines(&mut self, log: &[LogLine<'_>], sources: &Snapshot) {
        let server =
            |name: &str| Part::new(printable(name).into(), format!("the file server {}", printable(name)));
        for line in log {
            match kernel_log::parse(&line.record.text) {
                Some(Said::Stopped(device)) => self.memory.stopped.add(device, Some(line.record.line())),
                Some(Said::Remounted(device)) => self.memory.stopped.remove(device),
                Some(Said::ServerSilent(name)) => {
                    self.memory.warnings.add(server(name), SERVER_SILENT, "it does not answer", line.time);
                }
                Some(Said::ServerAnswers(name)) => {
                    self.memory.warnings.remove(&server(name).component, SERVER_SILENT)
                }
                Some(
                    said @ (Said::DriveFound(..)
                    | Said::DriveNotReady(_)
                    | Said::DriveStarted(_)
                    | Said::ProbeFailed(_)
                    | Said::DriveDied(_)),
                ) => self.memory.follow_driver(&said, line),
                Some(_) => self.waiting.push((line.record.text.clone(), line.time)),
                None => {}
            }
        }
        self.waiting.drain(..self.waiting.len().saturating_sub(MAX_WAITING));
        if !sources.get(DRIVES).is_pending() && !sources.get(FILESYSTEMS).is_pending() {
            for (text, time) in std::mem::take(&mut self.waiting) {
                if let Some((part, reason, what)) =
                    kernel_log::parse(&text).and_then(|said| self.error(&said, sources))
                {
                    self.memory.warnings.add(part, reason, what, time);
                }
            }
        }
    }

    /// The warning for an error, unless it is of a device that is not in use, such as an empty CD drive.
    fn error(&self, said: &Said<'_>, sources: &Snapshot) -> Option<(Part, &'static str, &'static str)> {
        let drive = |is_it: &dyn Fn(&Known) -> bool| {
            self.memory
                .drives
                .iter()
                .find(|(_, it)| it.is_of_this_boot && is_it(it))
                .map(|(&at, it)| it.part(at))
        };
        let mut mounted = sources.get(FILESYSTEMS).items().iter();
        Some(match *said {
            Said::DriveTimedOut(name) => {
                (drive(&|it| it.name == name)?, "Timeouts", "a command to it timed out")
            }
            Said::IoError(name) => {
                let name = disk(name).unwrap_or(name.to_owned());
                let of_filesystem = || mounted.find(|it| it.disks.contains(&name)).map(filesystems::part);
                (
                    drive(&|it| it.disks.contains(&name)).or_else(of_filesystem)?,
                    "IOErrors",
                    "a read or a write failed",
                )
            }
            Said::FilesystemError(device) => {
                let part = filesystems::part(mounted.find(|it| it.device == device)?);
                (part, "FilesystemErrors", "the kernel has found an error in it")
            }
            _ => return None,
        })
    }

    fn judge_drives(
        &mut self,
        ledger: &mut Ledger<Symptom>,
        context: &Context<'_>,
    ) -> (Vec<FailingDrive>, Vec<Warning>) {
        let (sources, mut failing, mut warnings) = (context.sources, Vec::new(), Vec::new());
        let (peers, mut replaced) = (
            self.memory.drives.values().filter(|it| it.is_of_this_boot || it.last_line.is_some()).count(),
            Vec::new(),
        );
        for (&address, known) in &self.memory.drives {
            let Examination { seen, is_failing } =
                drives::examine(address, known, &mut self.timers, ledger, context);
            let (part, pods) = (Part { peers, ..known.part(address) }, pods(known, sources));
            ledger.observe(&part, &seen, &pods, context.now.time);
            replaced.extend(seen.works.then_some(address));
            let has_fault = ledger.fault(&part.component).is_some_and(|fault| !fault.can_wait());
            // One whose fault was acknowledged no longer stands for its filesystems.
            let is_awaited =
                !seen.present.iter().any(|it| matches!(it.reason(), Some(Symptom::Dead | Symptom::Missing)));
            failing.extend(
                (is_failing && (has_fault || is_awaited))
                    .then(|| FailingDrive { disks: known.disks.clone(), has_fault }),
            );
            let smart =
                sources.get(DRIVES).items().iter().find(|it| it.address == address).and_then(|it| it.smart);
            if smart.is_some_and(|smart| smart.warns_of(Smart::TEMPERATURE)) {
                let warning =
                    Warning::new(part, "Temperature", "SMART says that its temperature is out of bounds");
                warnings.push(Warning { pods, ..warning });
            }
        }
        self.memory.drives.retain(|address, _| !replaced.contains(address));
        (failing, warnings)
    }
}

/// Whether a drive of an earlier boot may still be in its slot. One that was taken out while the node was off, or
/// given to another driver, is no fault.
fn may_yet_start(address: PciAddress, sources: &Snapshot) -> bool {
    let is_it = |device: &PciDevice| {
        device.address == address
            && device.driver.as_deref().is_none_or(|driver| driver == "nvme")
            && device.class_id.as_deref().is_some_and(|class| class.starts_with(NVME_CLASS))
    };
    sources.get(PCI).data().is_none_or(|bus| bus.iter().any(is_it))
}

/// Those with a volume on the drive.
fn pods(drive: &Known, sources: &Snapshot) -> Vec<PodName> {
    let is_on_it = |disks: &[String]| disks.iter().any(|disk| drive.disks.contains(disk));
    sources
        .get(FILESYSTEMS)
        .items()
        .iter()
        .filter(|it| is_on_it(&it.disks))
        .flat_map(|it| it.pods.clone())
        .collect()
}

fn conclude(sources: &Snapshot) -> Conclusion {
    let own = sources.get(FILESYSTEMS).items().iter().filter(|it| !it.uses.is_empty()).count();
    match (sources.get(DRIVES).health(), sources.get(FILESYSTEMS).health(), sources.get(DRIVES).items().len())
    {
        (Health::Pending, ..) | (_, Health::Pending, _) => Conclusion::Pending,
        (Health::Failed(why), ..) | (_, Health::Failed(why), _) => Conclusion::Unknown(why.to_owned()),
        (.., 0) if own == 0 => Conclusion::NoDevice("there is no local NVMe drive or filesystem".to_owned()),
        (.., drives) => Conclusion::Healthy(format!("no fault on {drives} drive(s) and {own} filesystem(s)")),
    }
}

//! Finds what the kernel says about drives, filesystems and file servers.

use crate::model::PciAddress;

pub(super) const PATTERN: &str = r"^(nvme[ :]|EXT4-fs |XFS \(|nfs: server |Lustre: |CIFS: VFS: |(blk_update_request: )?(I/O|critical|timeout) )";

/// Each has the name of what it is about.
#[derive(Debug, PartialEq)]
pub(super) enum Said<'a> {
    /// The driver is about to start the NVMe controller at this address.
    DriveFound(&'a str, PciAddress),
    /// A controller has not answered. That may be one over a fabric, and the driver may try again.
    DriveNotReady(&'a str),
    DriveStarted(&'a str),
    /// The driver cannot start the controller at this address.
    ProbeFailed(PciAddress),
    /// The driver has given an NVMe controller up.
    DriveDied(&'a str),
    DriveTimedOut(&'a str),
    /// Of a whole disk.
    IoError(&'a str),
    /// The kernel has shut a filesystem down, or made it read-only after an error.
    Stopped(&'a str),
    /// It has found an error, and may go on.
    FilesystemError(&'a str),
    /// It has been mounted or unmounted, so what was said before is of an earlier mount.
    Remounted(&'a str),
    ServerSilent(&'a str),
    ServerAnswers(&'a str),
}

pub(super) fn parse(text: &str) -> Option<Said<'_>> {
    probe(text)
        .or_else(|| drive(text))
        .or_else(|| filesystem(text))
        .or_else(|| disk(text))
        .or_else(|| server(text))
}

fn begins(text: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| text.starts_with(start))
}

/// Each failure has been worded in two ways since Linux 5.4.
fn probe(text: &str) -> Option<Said<'_>> {
    if let Some(rest) = text.strip_prefix("nvme: probe of ") {
        return Some(Said::ProbeFailed(rest.split_once(" failed")?.0.parse().ok()?));
    }
    let (address, rest) = text.strip_prefix("nvme ")?.split_once(": ")?;
    let has_failed = rest.starts_with("probe with driver nvme failed")
        || (rest.contains(" change power state from D3") && rest.contains(" inaccessible"));
    address.parse().ok().filter(|_| has_failed).map(Said::ProbeFailed)
}

fn drive(text: &str) -> Option<Said<'_>> {
    let (name, rest) = text.strip_prefix("nvme ")?.split_once(": ")?;
    let has_timed_out =
        rest.starts_with("I/O ") && rest.contains(" timeout, ") && !rest.ends_with("completion polled");
    if let Some(address) = rest.strip_prefix("pci function ") {
        return Some(Said::DriveFound(name, address.parse().ok()?));
    }
    if rest.ends_with(" default/read/poll queues") {
        return Some(Said::DriveStarted(name));
    }
    if begins(rest, &["Device not ready; aborting", "Identify Controller failed"]) {
        return Some(Said::DriveNotReady(name));
    }
    if begins(rest, &["Removing after probe failure", "Disabling device after reset failure"]) {
        return Some(Said::DriveDied(name));
    }
    (has_timed_out || rest.starts_with("controller is down")).then_some(Said::DriveTimedOut(name))
}

fn filesystem(text: &str) -> Option<Said<'_>> {
    if let Some(rest) = text.strip_prefix("EXT4-fs error (device ") {
        return Some(Said::FilesystemError(rest.split_once(')')?.0));
    }
    let (device, rest) = text.strip_prefix("EXT4-fs (").or(text.strip_prefix("XFS ("))?.split_once("): ")?;
    let stops = ["Remounting filesystem read-only", "shut down requested", "Filesystem has been shut down"];
    let mounts = ["mounted filesystem", "unmounting filesystem", "Mounting V", "Unmounting Filesystem"];
    if begins(rest, &stops) || rest.trim_end_matches('.').ends_with(" Shutting down filesystem") {
        return Some(Said::Stopped(device));
    }
    begins(rest, &mounts).then_some(Said::Remounted(device))
}

/// A discard or a write of zeroes that a disk does not support is logged as a critical target error.
fn disk(text: &str) -> Option<Said<'_>> {
    let (kind, rest) =
        text.strip_prefix("blk_update_request: ").unwrap_or(text).split_once(" error, dev ")?;
    let is_data = ["(READ)", "(WRITE)", "(FLUSH)"].iter().any(|operation| rest.contains(operation));
    let is_failure = ["I/O", "critical medium", "critical target", "timeout"].contains(&kind);
    (is_data && is_failure).then_some(Said::IoError(rest.split_once(',')?.0))
}

fn server(text: &str) -> Option<Said<'_>> {
    if let Some(rest) = text.strip_prefix("nfs: server ") {
        return match rest.split_once(' ')? {
            (name, "OK") => Some(Said::ServerAnswers(name)),
            (name, rest) => rest.starts_with("not responding").then_some(Said::ServerSilent(name)),
        };
    }
    if let Some(rest) = text.strip_prefix("Lustre: ") {
        // Such as `scratch-OST0001-osc-ffff9b2c`, where the first word is the filesystem.
        let (target, rest) = rest.split_once(": Connection ")?;
        let name = target.split('-').next()?;
        return match rest.starts_with("restored to ") {
            true => Some(Said::ServerAnswers(name)),
            false => rest.contains(" was lost").then_some(Said::ServerSilent(name)),
        };
    }
    // The log has each backslash as an escape.
    let (name, rest) = text.strip_prefix("CIFS: VFS: ")?.trim_start_matches(r"\x5c").split_once(' ')?;
    rest.starts_with("has not responded in ").then_some(Said::ServerSilent(name))
}

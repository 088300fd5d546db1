//! Follows the kernel log: `/dev/kmsg`, or a regular file in its format.

mod changes;
mod record;
mod source;
mod tail;

use std::{
    fs,
    fs::File,
    io::{self, Read, Seek},
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::{Path, PathBuf},
};

use changes::{Changes, wait_to_read};
pub(crate) use record::is_needed;
use record::{Record, is_from_kernel};
use regex::Regex;
use rustix::{
    fs::{Mode, OFlags},
    io::Errno,
};
pub(crate) use source::source;
pub(crate) use tail::tail;

use super::host::{HostPath, is};
use crate::model::{KernelLog, KernelRecord, Reading};

/// The kernel's own limit on a record.
const MAX_RECORD_LENGTH: usize = 8192;
/// Bounds the time that the rules spend on one batch.
const MAX_LINES_IN_A_BATCH: usize = 256;

/// The gaps in the log's sequence numbers. It outlasts a [`Follower`], so that a gap that is read again does not
/// count again.
#[derive(Clone, Copy, Default)]
pub(crate) struct Losses {
    pub(crate) records: u64,
    last_sequence: Option<u64>,
}

impl Losses {
    fn note(&mut self, sequence: u64) {
        let skipped = self.last_sequence.map_or(0, |last| sequence.saturating_sub(last).saturating_sub(1));
        self.records = self.records.saturating_add(skipped);
        self.last_sequence = self.last_sequence.max(Some(sequence));
    }
}

pub(crate) struct Batch {
    pub(crate) records: Vec<KernelRecord>,
    /// Whether there was nothing more to read.
    pub(crate) is_drained: bool,
    pub(crate) losses: Losses,
    /// The file that was chosen in place of the kernel's own log, if any.
    pub(crate) file: Option<String>,
}

pub(crate) struct Follower {
    path: PathBuf,
    file: File,
    is_device: bool,
    is_chosen: bool,
    changes: Option<Changes>,
    /// The start of a line whose end has not been read yet.
    line: Vec<u8>,
}

impl Follower {
    /// Starts from the oldest record.
    pub(crate) fn open(host: &HostPath, chosen: Option<&Path>) -> Result<Self, Reading<KernelLog>> {
        let path = match chosen {
            Some(path) => path.to_owned(),
            None => match host.join("dev/kmsg") {
                Ok(device) => device.real(),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    return Err(Reading::absent("the host has no /dev/kmsg"));
                }
                Err(error) => return Err(Reading::failed(host.describe("dev/kmsg", error))),
            },
        };
        let refuse = |error: io::Error| match error.kind() {
            io::ErrorKind::PermissionDenied if chosen.is_none() => {
                Reading::absent("reading the kernel log takes root and a privileged pod")
            }
            _ => unreadable(&path, &error),
        };
        // Opening any other device could act on hardware.
        let found = fs::metadata(&path).map_err(refuse)?;
        let is_device = found.file_type().is_char_device() && found.rdev() == rustix::fs::makedev(1, 11);
        if !is_device && !found.is_file() {
            return Err(refuse(io::Error::other("it is neither the kernel's log device nor a regular file")));
        }
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
        let file =
            rustix::fs::open(&path, flags, Mode::empty()).map_err(|error| refuse(error.into()))?.into();
        let is_chosen = chosen.is_some();
        Ok(Self { path, file, is_device, is_chosen, changes: None, line: Vec::new() })
    }

    /// The next records that the kernel wrote and that match one of `patterns`. It does not wait.
    /// `losses` are those of the batch before.
    pub(crate) fn read(
        &mut self,
        patterns: &[Regex],
        mut losses: Losses,
    ) -> Result<Batch, Reading<KernelLog>> {
        let mut records = Vec::new();
        let is_drained = self.read_lines(|line| {
            let Some(Record { priority, sequence, microseconds, text }) = Record::parse(line) else { return };
            losses.note(sequence);
            if is_from_kernel(priority) && patterns.iter().any(|pattern| pattern.is_match(text)) {
                records.push(KernelRecord { sequence, microseconds, text: text.to_owned() });
            }
        });
        let file = (self.is_chosen && !self.is_device).then(|| self.path.display().to_string());
        Ok(Batch { records, is_drained: is_drained?, losses, file })
    }

    /// The next records, whoever wrote them, each as its microseconds since the boot and its text. Returns whether
    /// there was nothing more to read.
    pub(crate) fn read_any(&mut self, mut take: impl FnMut(u64, &str)) -> Result<bool, Reading<KernelLog>> {
        self.read_lines(|line| Record::parse(line).into_iter().for_each(|it| take(it.microseconds, it.text)))
    }

    /// One batch. Returns whether there was nothing more to read.
    fn read_lines(&mut self, mut take: impl FnMut(&str)) -> Result<bool, Reading<KernelLog>> {
        let (mut buffer, mut lines) = ([0; MAX_RECORD_LENGTH], 0);
        for _ in 0..MAX_LINES_IN_A_BATCH {
            if lines >= MAX_LINES_IN_A_BATCH {
                break;
            }
            let length = match self.file.read(&mut buffer) {
                Ok(length @ 1..) => length,
                // Records were overwritten. The gap in the sequence will say how many.
                Err(error) if is(&error, Errno::PIPE) || is(&error, Errno::INTR) => continue,
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => {
                    return Err(unreadable(&self.path, &error));
                }
                Ok(_) | Err(_) => return Ok(true),
            };
            for piece in buffer.get(..length).unwrap_or_default().split_inclusive(|&byte| byte == b'\n') {
                self.line.extend(piece.iter().take(MAX_RECORD_LENGTH.saturating_sub(self.line.len())));
                if piece.ends_with(b"\n") {
                    take(encoding_rs::UTF_8.decode_with_bom_removal(&self.line).0.trim_end());
                    lines += 1;
                    self.line.clear();
                }
            }
        }
        Ok(false)
    }

    /// Waits a little for more. False if the file has been cut or replaced, and must be opened again.
    pub(crate) fn wait(&mut self) -> bool {
        if self.is_device {
            wait_to_read(&self.file);
            return true;
        }
        match &self.changes {
            Some(changes) => changes.wait(),
            // Without waiting, since the file may have grown before the watch began.
            None => self.changes = Some(Changes::of(&self.path)),
        }
        let is_same = |file: &mut File| -> io::Result<bool> {
            let named = fs::metadata(&self.path)?;
            Ok(named.ino() == file.metadata()?.ino() && named.len() >= file.stream_position()?)
        };
        is_same(&mut self.file).unwrap_or(false)
    }
}

fn unreadable(path: &Path, error: &io::Error) -> Reading<KernelLog> {
    Reading::failed(format!("cannot read {}: {error}; check --kmsg", path.display()))
}

//! Follows the kernel log: `/dev/kmsg`, or a regular file in its format.

mod changes;
mod parse;
mod tail;

use std::{
    fs::{self, File},
    io::{self, Read, Seek},
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::{Path, PathBuf},
};

use rustix::{
    fs::{Mode, OFlags},
    io::Errno,
};

use super::host::{HostPath, is};
use crate::model::{KernelLog, Reading, Record};
use changes::{Changes, wait_to_read};
use parse::Parser;
pub(crate) use tail::tail;

/// The kernel's own limit on a record.
const MAX_RECORD_LENGTH: usize = 8192;
const READS_IN_A_BATCH: usize = 256;

/// Empty if it cannot be read, so that a host without one is always in the same boot.
pub(crate) fn boot_id(host: &HostPath) -> String {
    host.attribute("proc/sys/kernel/random/boot_id").unwrap_or_default()
}

pub(crate) struct Batch {
    pub(crate) records: Vec<Record>,
    /// Whether there was nothing more to read.
    pub(crate) is_drained: bool,
    pub(crate) lost_records: u64,
}

pub(crate) struct Follower {
    path: PathBuf,
    file: File,
    is_device: bool,
    changes: Option<Changes>,
    /// The start of a line whose end has not been read yet.
    line: Vec<u8>,
    parser: Parser,
    last_sequence: Option<u64>,
}

impl Follower {
    /// Starts from the oldest record.
    pub(crate) fn open(host: &HostPath, chosen: Option<&Path>) -> Result<Self, Reading<KernelLog>> {
        let path = match chosen {
            Some(path) => path.to_owned(),
            None => host.join("dev/kmsg").map_err(|_| Reading::absent("the host has no /dev/kmsg"))?.real(),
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
        Ok(Self {
            path,
            file,
            is_device,
            changes: None,
            line: Vec::new(),
            parser: Parser::default(),
            last_sequence: None,
        })
    }

    /// Does not wait.
    pub(crate) fn read(&mut self) -> Result<Batch, Reading<KernelLog>> {
        let (mut records, mut lost_records) = (Vec::new(), 0_u64);
        let (mut parser, mut last_sequence) = (std::mem::take(&mut self.parser), self.last_sequence);
        let is_drained = self.read_lines(|line| {
            if let Some((sequence, text)) = parse::record(line) {
                let skipped = last_sequence.map_or(0, |last| sequence.saturating_sub(last).saturating_sub(1));
                lost_records = lost_records.saturating_add(skipped);
                last_sequence = last_sequence.max(Some(sequence));
                records.extend(text.and_then(|text| parser.news(text)).map(|news| Record { sequence, news }));
            }
        });
        (self.parser, self.last_sequence) = (parser, last_sequence);
        Ok(Batch { records, is_drained: is_drained?, lost_records })
    }

    /// One batch. Returns whether there was nothing more to read.
    fn read_lines(&mut self, mut take: impl FnMut(&str)) -> Result<bool, Reading<KernelLog>> {
        let mut buffer = [0; MAX_RECORD_LENGTH];
        for _ in 0..READS_IN_A_BATCH {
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
                    take(String::from_utf8_lossy(&self.line).trim_start_matches('\u{feff}').trim_end());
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

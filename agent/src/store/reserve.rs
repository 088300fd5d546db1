//! Room on the disk, held for the state file. Without it, a full disk and a restart would forget a fault, or
//! bring back one that was acknowledged.

use std::{
    fs,
    fs::File,
    io::{self, ErrorKind, Read},
    path::PathBuf,
};

use rustix::fs::{Mode, OFlags};

const BYTES: u64 = 128 << 10;

pub(super) struct Reserve(pub(super) PathBuf);

impl Reserve {
    /// Takes the room, or as much of it as there is.
    pub(super) fn keep(&self) {
        let held = fs::symlink_metadata(&self.0).map_or(0, |found| found.len());
        if held >= BYTES {
            return;
        }
        let flags = OFlags::WRONLY
            | OFlags::APPEND
            | OFlags::CREATE
            | OFlags::NOFOLLOW
            | OFlags::NONBLOCK
            | OFlags::CLOEXEC;
        let Ok(file) = rustix::fs::open(&self.0, flags, Mode::RUSR | Mode::WUSR) else { return };
        let _ = io::copy(&mut io::repeat(0).take(BYTES - held), &mut File::from(file));
    }

    pub(super) fn lend_to(&self, write: impl Fn() -> io::Result<()>) -> io::Result<()> {
        let is_full =
            |error: &io::Error| matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded);
        let outcome = match write() {
            Err(error) if is_full(&error) && fs::remove_file(&self.0).is_ok() => write(),
            outcome => outcome,
        };
        self.keep();
        outcome
    }
}

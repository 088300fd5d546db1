//! Tells a file that the process lacked the means to read from one that is not there.
//!
//! A limit's file that seems missing would make a pod's waiting look like the node's fault.

use std::{cell::Cell, io};

use rustix::io::Errno;

#[derive(Default)]
pub(super) struct Shortage(Cell<Option<Errno>>);

impl Shortage {
    pub(super) fn note<T>(&self, outcome: Result<T, impl Into<io::Error>>) -> Option<T> {
        let errno = match outcome {
            Ok(value) => return Some(value),
            Err(error) => Errno::from_io_error(&error.into()),
        };
        if matches!(errno, Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM)) {
            self.0.set(errno);
        }
        None
    }

    /// Fails if anything noted so far met a shortage.
    pub(super) fn check(&self) -> Result<(), String> {
        let Some(errno) = self.0.get() else { return Ok(()) };
        let limit = if errno == Errno::NOMEM { "memory" } else { "open files" };
        Err(format!(
            "cannot read the cgroups: {}; raise the agent's limit on {limit}",
            io::Error::from(errno)
        ))
    }
}

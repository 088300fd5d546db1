//! Tells a file that the process lacked the means to read from one that is not there.
//!
//! A limit's file that seems missing would make a pod's waiting look like the node's fault.

use std::{cell::Cell, io};

use rustix::io::Errno;

#[derive(Default)]
pub(super) struct Shortage(Cell<Option<Errno>>);

impl Shortage {
    pub(super) fn note<T>(&self, outcome: Result<T, Errno>) -> Option<T> {
        if let Err(errno @ (Errno::MFILE | Errno::NFILE | Errno::NOMEM)) = outcome {
            self.0.set(Some(errno));
        }
        outcome.ok()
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

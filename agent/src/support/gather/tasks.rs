//! Runs the tasks of a gather concurrently, and tracks which are done, failed or pending.

use std::{
    cell::RefCell,
    collections::BTreeSet,
    fmt::{Display, Write},
    sync::Arc,
};

use jiff::Timestamp;
use serde::Serialize;
use tokio::sync::Semaphore;

use crate::{archive::Redactor, model::text::printable_within};

const MAX_REASON_LENGTH: usize = 1024;

/// Something that could not be collected, and the reason.
#[derive(Clone, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub(crate) struct Gap {
    pub(crate) what: String,
    pub(crate) why: String,
}

#[derive(Default)]
struct TaskState {
    pending: BTreeSet<String>,
    done: usize,
    gaps: Vec<Gap>,
    log: String,
}

pub(super) struct Tasks<'a> {
    quick: Semaphore,
    /// A separate limit for NVIDIA's script, which takes minutes, so that it delays no other task.
    slow: Semaphore,
    state: RefCell<TaskState>,
    redactor: Arc<Redactor>,
    say: &'a dyn Fn(&str),
}

impl<'a> Tasks<'a> {
    pub(super) fn new(parallelism: usize, redactor: Arc<Redactor>, say: &'a dyn Fn(&str)) -> Self {
        let quick = Semaphore::new(parallelism);
        let slow = Semaphore::new(parallelism);
        Self { quick, slow, state: RefCell::default(), redactor, say }
    }

    /// Runs a task, and records a gap if it fails. `work` must not run a task itself, or the semaphore could
    /// deadlock.
    pub(super) async fn run<T>(
        &self,
        what: &str,
        work: impl AsyncFnOnce() -> anyhow::Result<T>,
    ) -> Option<T> {
        self.run_with_permit(&self.quick, what, work).await
    }

    pub(super) async fn run_slow<T>(
        &self,
        what: &str,
        work: impl AsyncFnOnce() -> anyhow::Result<T>,
    ) -> Option<T> {
        self.run_with_permit(&self.slow, what, work).await
    }

    async fn run_with_permit<T>(
        &self,
        permits: &Semaphore,
        what: &str,
        work: impl AsyncFnOnce() -> anyhow::Result<T>,
    ) -> Option<T> {
        self.state.borrow_mut().pending.insert(what.to_owned());
        let _permit = permits.acquire().await;
        // The future is created only now, so that a waiting task takes little memory.
        let outcome = Box::pin(work()).await.inspect_err(|why| self.gap(what, why));
        let mut state = self.state.borrow_mut();
        state.pending.remove(what);
        state.done += 1;
        let verb = if outcome.is_ok() { "got" } else { "missed" };
        let all = state.done + state.pending.len();
        let line = format!("[{}/{all}] {verb} {}", state.done, self.sanitize(what));
        let _ = writeln!(state.log, "{:.3} {line}", Timestamp::now());
        (self.say)(&line);
        outcome.ok()
    }

    fn sanitize(&self, text: &str) -> String {
        printable_within(&self.redactor.text(text), MAX_REASON_LENGTH)
    }

    pub(super) fn gap(&self, what: &str, why: &dyn Display) {
        self.state
            .borrow_mut()
            .gaps
            .push(Gap { what: self.sanitize(what), why: self.sanitize(&format!("{why:#}")) });
    }

    /// Returns the gaps, unfinished tasks included, and the log.
    pub(super) fn close(&self) -> (Vec<Gap>, String) {
        let pending = std::mem::take(&mut self.state.borrow_mut().pending);
        pending.iter().for_each(|what| {
            self.gap(what, &"interrupted; this and anything that depends on it were not collected")
        });
        let TaskState { mut gaps, log, .. } = self.state.take();
        gaps.sort();
        (gaps, log)
    }
}

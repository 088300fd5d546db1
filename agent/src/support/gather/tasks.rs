//! Runs the pieces of a gather side by side, and keeps count of what is done, missing or still to come.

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

#[derive(Clone, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub(crate) struct Gap {
    pub(crate) what: String,
    pub(crate) why: String,
}

#[derive(Default)]
struct Tally {
    pending: BTreeSet<String>,
    done: usize,
    gaps: Vec<Gap>,
    log: String,
}

pub(super) struct Tasks<'a> {
    quick: Semaphore,
    /// Apart, so that minutes of NVIDIA's script hold up nothing else.
    slow: Semaphore,
    tally: RefCell<Tally>,
    redactor: Arc<Redactor>,
    say: &'a dyn Fn(&str),
}

impl<'a> Tasks<'a> {
    pub(super) fn new(at_once: usize, redactor: Arc<Redactor>, say: &'a dyn Fn(&str)) -> Self {
        let (quick, slow) = (Semaphore::new(at_once), Semaphore::new(at_once));
        Self { quick, slow, tally: RefCell::default(), redactor, say }
    }

    /// `work` must run no task itself, or all could wait for each other's turn.
    pub(super) async fn run<T>(
        &self,
        what: &str,
        work: impl AsyncFnOnce() -> anyhow::Result<T>,
    ) -> Option<T> {
        self.in_turn(&self.quick, what, work).await
    }

    pub(super) async fn run_slow<T>(
        &self,
        what: &str,
        work: impl AsyncFnOnce() -> anyhow::Result<T>,
    ) -> Option<T> {
        self.in_turn(&self.slow, what, work).await
    }

    async fn in_turn<T>(
        &self,
        turns: &Semaphore,
        what: &str,
        work: impl AsyncFnOnce() -> anyhow::Result<T>,
    ) -> Option<T> {
        self.tally.borrow_mut().pending.insert(what.to_owned());
        let _turn = turns.acquire().await;
        // Boxed only now, so that a task that waits its turn is small.
        let outcome = Box::pin(work()).await.inspect_err(|why| self.gap(what, why));
        let mut tally = self.tally.borrow_mut();
        tally.pending.remove(what);
        tally.done += 1;
        let (verb, all) = (if outcome.is_ok() { "got" } else { "missed" }, tally.done + tally.pending.len());
        let line = format!("[{}/{all}] {verb} {}", tally.done, self.shown(what));
        let _ = writeln!(tally.log, "{:.3} {line}", Timestamp::now());
        (self.say)(&line);
        outcome.ok()
    }

    fn shown(&self, text: &str) -> String {
        printable_within(&self.redactor.text(text), MAX_REASON_LENGTH)
    }

    pub(super) fn gap(&self, what: &str, why: &dyn Display) {
        self.tally
            .borrow_mut()
            .gaps
            .push(Gap { what: self.shown(what), why: self.shown(&format!("{why:#}")) });
    }

    /// The gaps, with whatever has not finished, and the log.
    pub(super) fn close(&self) -> (Vec<Gap>, String) {
        let pending = std::mem::take(&mut self.tally.borrow_mut().pending);
        pending.iter().for_each(|what| self.gap(what, &"interrupted before this, and what follows from it"));
        let Tally { mut gaps, log, .. } = self.tally.take();
        gaps.sort();
        (gaps, log)
    }
}

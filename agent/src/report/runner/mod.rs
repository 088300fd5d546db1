//! Runs the collectors in turn, each on a thread that can be left behind if it hangs.
//!
//! All at once, they would take every CPU from the scrapes, and glibc would keep all their stacks.

use std::{
    io,
    sync::{Arc, Mutex, PoisonError, mpsc},
    thread,
    thread::JoinHandle,
    time::{Duration, Instant},
};

use crate::{
    model::{Collected, Outcome, StoredFile},
    view::{Collector, Halt, Message, Piece, Sink, Subject},
};

const LOOK_UP_EVERY: Duration = Duration::from_millis(100);
/// After this much waiting for one collector, the next starts beside it.
const TURN: Duration = LOOK_UP_EVERY;
/// For collectors to end what they have started, once the report is abandoned.
const TIDY_WITHIN: Duration = Duration::from_secs(1);
const HURRY_WITHIN: Duration = Duration::from_millis(700);
const MAX_GAPS: usize = 32;

/// Threads that were left behind, so that a lasting hang costs one thread and not one for each report.
static HANGING: Mutex<Vec<(&'static str, JoinHandle<()>)>> = Mutex::new(Vec::new());

struct Run {
    collector: Collector,
    /// `None` once it has ended, or is no longer waited for.
    thread: Option<JoinHandle<()>>,
    /// How long the report had waited when it started.
    started: Duration,
    collected: Collected,
}

pub(super) fn entry(name: &str, outcome: Outcome, duration: Duration, files: Vec<StoredFile>) -> Collected {
    Collected {
        name: name.to_owned(),
        outcome,
        reason: None,
        duration_seconds: seconds(duration),
        bytes: files.iter().map(|file| file.bytes).sum(),
        truncated: false,
        files,
        gaps: Vec::new(),
    }
}

fn seconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1e6
}

/// The results are in the order of `collectors`, whichever ran first.
pub(super) fn run(
    collectors: &[Collector],
    subject: &Arc<Subject>,
    store: &mut dyn FnMut(Piece) -> io::Result<StoredFile>,
) -> io::Result<Vec<Collected>> {
    // With no room in the channel, each collector holds one file at most.
    let (sender, messages) = mpsc::sync_channel(0);
    let taker = Arc::new(());
    let start = |index: usize, collector: Collector, waited: Duration| {
        let sink = Sink::new(index, sender.clone(), Arc::downgrade(&taker), collector.max_bytes);
        Run::start(collector, subject.clone(), sink, waited)
    };
    let mut runs = Vec::new();
    let outcome = gather(&in_turn(collectors), &start, &mut runs, messages, subject, store);
    drop(taker);

    let tidy_by = Instant::now() + TIDY_WITHIN;
    while runs.iter().flat_map(|run| &run.thread).any(|thread| !thread.is_finished())
        && Instant::now() < tidy_by
    {
        thread::sleep(LOOK_UP_EVERY / 10);
    }
    runs.iter_mut().for_each(Run::leave_behind);
    runs.sort_by_key(|run| collectors.iter().position(|listed| listed.name == run.collector.name));
    outcome.map(|()| runs.into_iter().map(|run| run.collected).collect())
}

fn in_turn(collectors: &[Collector]) -> Vec<Collector> {
    let mut turns = collectors.to_vec();
    turns.sort_by_key(|collector| collector.lasts);
    turns
}

fn gather(
    collectors: &[Collector],
    start: &dyn Fn(usize, Collector, Duration) -> Run,
    runs: &mut Vec<Run>,
    messages: mpsc::Receiver<(usize, Message)>,
    subject: &Subject,
    store: &mut dyn FnMut(Piece) -> io::Result<StoredFile>,
) -> io::Result<()> {
    // Only this counts against a deadline, so that a slow reader of the archive costs no evidence.
    let mut waited = Duration::ZERO;
    let mut last_call = None;
    loop {
        if (subject.is_abandoned)() {
            return Err(io::Error::other("it was abandoned"));
        }
        if (subject.is_stopping)() {
            last_call.get_or_insert(waited + HURRY_WITHIN);
        }
        while let Some(&next) = collectors.get(runs.len())
            && (last_call.is_some() || rest_of_turn(runs, waited).is_none())
        {
            runs.push(start(runs.len(), next, waited));
        }
        if runs.iter().all(|run| run.thread.is_none()) {
            return Ok(());
        }
        let before = Instant::now();
        let received = messages.recv_timeout(rest_of_turn(runs, waited).unwrap_or(LOOK_UP_EVERY));
        waited += before.elapsed();
        if let Ok((index, message)) = received
            && let Some(run) = runs.get_mut(index).filter(|run| run.thread.is_some())
        {
            run.take(message, store)?;
        }
        runs.iter_mut().for_each(|run| run.end_if_lost(subject.settings.reports.timeout, waited, last_call));
    }
}

fn rest_of_turn(runs: &[Run], waited: Duration) -> Option<Duration> {
    let latest = runs.last().filter(|run| run.thread.is_some())?;
    (latest.started + TURN).checked_sub(waited)
}

impl Run {
    fn start(collector: Collector, subject: Arc<Subject>, mut sink: Sink, started: Duration) -> Self {
        let collected = entry(collector.name, Outcome::Collected, Duration::ZERO, Vec::new());
        let mut run = Self { collector, thread: None, started, collected };
        let mut hanging = HANGING.lock().unwrap_or_else(PoisonError::into_inner);
        hanging.retain(|(_, thread)| !thread.is_finished());
        if hanging.iter().any(|&(name, _)| name == collector.name) {
            run.end(Err(Halt::TimedOut("it still hangs from an earlier report".to_owned())), Duration::ZERO);
            return run;
        }
        let work = move || {
            let outcome = (collector.collect)(&subject, &mut sink);
            sink.end(outcome);
        };
        match thread::Builder::new().name(collector.name.to_owned()).spawn(work) {
            Ok(thread) => run.thread = Some(thread),
            Err(error) => run.end(Err(error.into()), Duration::ZERO),
        }
        run
    }

    fn end_if_lost(&mut self, timeout: Duration, waited: Duration, last_call: Option<Duration>) {
        let Some(thread) = &self.thread else { return };
        let (took, limit) = (waited.saturating_sub(self.started), timeout + self.collector.extra_time);
        // It cannot finish before its last message is taken, unless it panics.
        let halt = if thread.is_finished() {
            Halt::Failed("it crashed; please report this bug".to_owned())
        } else if took > limit {
            Halt::TimedOut(format!("it did not finish within {}", humantime::format_duration(limit)))
        } else if last_call.is_some_and(|last_call| waited > last_call) {
            Halt::TimedOut("it had not finished when the agent stopped".to_owned())
        } else {
            return;
        };
        self.leave_behind();
        self.end(Err(halt), took);
    }

    fn take(
        &mut self,
        message: Message,
        store: &mut dyn FnMut(Piece) -> io::Result<StoredFile>,
    ) -> io::Result<()> {
        let collected = &mut self.collected;
        match message {
            Message::Piece(piece) => {
                let file = store(piece)?;
                collected.bytes += file.bytes;
                collected.truncated |= file.truncated;
                collected.files.push(file);
            }
            Message::Gap(gap) => collected.gaps.extend((collected.gaps.len() < MAX_GAPS).then_some(gap)),
            Message::End(outcome, duration) => {
                // It has nothing left to do, and the next collector can then reuse its stack.
                let _ = self.thread.take().map(JoinHandle::join);
                self.end(outcome, duration);
            }
        }
        Ok(())
    }

    fn end(&mut self, outcome: Result<(), Halt>, duration: Duration) {
        let collected = &mut self.collected;
        collected.duration_seconds = seconds(duration);
        collected.truncated |= matches!(outcome, Err(Halt::Full));
        (collected.outcome, collected.reason) = match outcome {
            Ok(()) if !collected.gaps.is_empty() => (Outcome::Partial, None),
            Ok(()) if collected.files.is_empty() => (Outcome::Absent, None),
            Ok(()) => (Outcome::Collected, None),
            Err(Halt::Full | Halt::Unwanted) => {
                (Outcome::Partial, Some("the rest is beyond its limit".to_owned()))
            }
            Err(Halt::Absent(why)) => (Outcome::Absent, Some(why)),
            Err(Halt::Skipped(why)) => (Outcome::Skipped, Some(why)),
            Err(Halt::Failed(why)) => (Outcome::Failed, Some(why)),
            Err(Halt::TimedOut(why)) => (Outcome::TimedOut, Some(why)),
        };
    }

    fn leave_behind(&mut self) {
        let thread = self.thread.take().map(|thread| (self.collector.name, thread));
        HANGING.lock().unwrap_or_else(PoisonError::into_inner).extend(thread);
    }
}

#[cfg(test)]
mod tests;

//! This process's own log: a queue in front of standard error, and a copy of its end for reports.
//!
//! A write to standard error blocks when nothing reads it, and whoever logs must not wait for that. So a thread
//! of its own does the writing, and records that find the queue full are dropped and counted.

use std::{
    collections::VecDeque,
    io::{self, Write},
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};

const MAX_RECENT_BYTES: usize = 64 << 10;
const MAX_QUEUED_BYTES: usize = 256 << 10;
const FLUSH_WITHIN: Duration = Duration::from_millis(500);

struct Log {
    recent: VecDeque<u8>,
    queued: Vec<u8>,
    is_writing: bool,
    dropped_lines: u64,
}

static LOG: Mutex<Log> =
    Mutex::new(Log { recent: VecDeque::new(), queued: Vec::new(), is_writing: false, dropped_lines: 0 });
/// Signals that something was queued, or that all has been written.
static CHANGED: Condvar = Condvar::new();

fn lock() -> MutexGuard<'static, Log> {
    LOG.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts the thread that writes. It calls `on_loss` with the number of lines dropped, once it can write again.
pub(crate) fn start(on_loss: fn(u64)) -> io::Result<()> {
    let work = move || {
        let mut reported = 0;
        loop {
            let mut log = CHANGED
                .wait_while(lock(), |log| log.queued.is_empty())
                .unwrap_or_else(PoisonError::into_inner);
            let (records, dropped) = (std::mem::take(&mut log.queued), log.dropped_lines);
            log.is_writing = true;
            drop(log);
            // One write for each line, so that the lines of another process on the same pipe fall between ours.
            for line in records.split_inclusive(|&byte| byte == b'\n') {
                // A closed standard error must not end the agent.
                let _ = io::stderr().write_all(line);
            }
            if dropped > reported {
                on_loss(dropped - reported);
                reported = dropped;
            }
            lock().is_writing = false;
            CHANGED.notify_all();
        }
    };
    thread::Builder::new().name("log".to_owned()).spawn(work).map(drop)
}

/// Takes one whole record. It never blocks.
pub(crate) fn write(record: &[u8]) {
    let mut log = lock();
    if log.queued.is_empty() || log.queued.len() + record.len() <= MAX_QUEUED_BYTES {
        log.queued.extend(record);
        CHANGED.notify_all();
    } else {
        log.dropped_lines += 1;
    }
    // Whole lines make room for it.
    let recent = &mut log.recent;
    while !recent.is_empty() && recent.len() + record.len() > MAX_RECENT_BYTES {
        let oldest = recent.iter().position(|&byte| byte == b'\n').unwrap_or(recent.len() - 1);
        recent.drain(..=oldest);
    }
    if record.len() <= MAX_RECENT_BYTES {
        recent.extend(record);
    }
}

/// Waits a moment for the queue to be written, before the process ends.
pub(crate) fn flush() {
    drop(CHANGED.wait_timeout_while(lock(), FLUSH_WITHIN, |log| log.is_writing || !log.queued.is_empty()));
}

/// The last records, those that were dropped included.
pub(crate) fn recent() -> Vec<u8> {
    lock().recent.clone().into()
}

pub(crate) fn dropped_lines() -> u64 {
    lock().dropped_lines
}

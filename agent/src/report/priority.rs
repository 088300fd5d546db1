//! Lets scrapes and verdicts have the CPU before a report does.

const NICENESS: i32 = 10;

/// For this thread, and those that it starts.
pub(super) fn lower() {
    let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), NICENESS);
}

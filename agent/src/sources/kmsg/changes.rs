//! Waits for a log to grow.

use std::{
    os::fd::{AsFd, OwnedFd},
    path::Path,
    time::Duration,
};

use rustix::{
    event::{PollFd, PollFlags, Timespec},
    fs::inotify::{self, CreateFlags, WatchFlags},
};

const POLL_EVERY: Duration = Duration::from_millis(200);

/// For five seconds at most, since a network file system tells of no change.
pub(super) fn wait_to_read(source: impl AsFd) {
    let mut waiting = [PollFd::new(&source, PollFlags::IN)];
    let _ = rustix::event::poll(&mut waiting, Some(&Timespec { tv_sec: 5, tv_nsec: 0 }));
}

/// Of a regular file. It is polled where the machine has no inotify instance left.
pub(super) struct Changes(Option<OwnedFd>);

impl Changes {
    pub(super) fn of(path: &Path) -> Self {
        let wanted = WatchFlags::MODIFY | WatchFlags::ATTRIB | WatchFlags::MOVE_SELF;
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        Self(events.filter(|events| inotify::add_watch(events, path, wanted).is_ok()))
    }

    pub(super) fn wait(&self) {
        let Some(events) = &self.0 else { return std::thread::sleep(POLL_EVERY) };
        wait_to_read(events);
        let _ = rustix::io::read(events, &mut [0; 1024]);
    }
}

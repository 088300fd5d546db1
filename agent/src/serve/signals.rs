//! Handles signals on separate threads, so that they work even if the runtime is blocked.

use std::{io, sync::mpsc, thread, time::Duration};

use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    iterator::Signals,
    low_level::exit,
};
use tokio_util::sync::CancellationToken;

const SHUTDOWN_DEADLINE: Duration = Duration::from_millis(4500);
const STOPPED_UNCLEANLY: i32 = 3;

/// The first SIGTERM or SIGINT cancels `stop`, and a second ends the process. SIGHUP calls `reload`.
pub(crate) fn handle(stop: CancellationToken, reload: impl Fn() + Send + 'static) -> io::Result<()> {
    let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP])?;
    // Reloading may block, so it has its own thread. At most one more reload is queued.
    let (reloads, requested) = mpsc::sync_channel(1);
    thread::Builder::new()
        .name("reload".to_owned())
        .spawn(move || requested.iter().for_each(|()| reload()))?;
    thread::Builder::new().name("signals".to_owned()).spawn(move || {
        for signal in &mut signals {
            if signal == SIGHUP {
                let _ = reloads.try_send(());
            } else if stop.is_cancelled() {
                exit(STOPPED_UNCLEANLY);
            } else {
                stop.cancel();
                let _ = thread::Builder::new().spawn(|| {
                    thread::sleep(SHUTDOWN_DEADLINE);
                    exit(STOPPED_UNCLEANLY);
                });
            }
        }
    })?;
    Ok(())
}

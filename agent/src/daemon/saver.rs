//! Keeps the state file in step with the engine.

use std::time::Duration;

use tokio::time::timeout;

use super::Monitor;
use crate::{
    model::{KMSG, Status},
    store::state::StateFile,
};

const SAVE_EVERY: Duration = Duration::from_secs(10);

/// Saves at once when the faults change, and otherwise at a slow pace and at the end. What a kill
/// loses in between is read from the kernel log again.
pub(super) async fn keep_state(mut file: StateFile, monitor: Monitor) {
    let essence = |status: &Status| {
        (
            status.faults().map(|fault| fault.id.clone()).collect::<Vec<_>>(),
            status.sources.get(KMSG).data().is_some(),
        )
    };
    let (mut updates, stop) = (monitor.agent.status.clone(), &monitor.agent.stop);
    loop {
        let (is_last, saved) = (stop.is_cancelled(), essence(&monitor.agent.status()));
        let Ok(state) = monitor.state().await else { return };
        let saving = tokio::task::spawn_blocking(move || {
            file.save(state);
            file
        });
        match saving.await {
            Ok(saver) if !is_last => file = saver,
            _ => return,
        }
        let changed = async { _ = updates.wait_for(|status| essence(status) != saved).await };
        stop.run_until_cancelled(timeout(SAVE_EVERY, changed)).await;
    }
}

//! Keeps the state file in step with the engine.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use tokio::time::timeout;

use super::Monitor;
use crate::{
    engine::Event,
    model::{KMSG, Reading, STATE, StateFileInfo, Status},
    sources::{Worker, WorkerError},
    store::state::StateFile,
};

const SAVE_EVERY: Duration = Duration::from_secs(10);

/// Saves at once when the faults change, and otherwise at a slow pace and at the end. What a kill
/// loses in between is read from the kernel log again. The source `state` says how the last save went.
pub(super) async fn keep_state(file: StateFile, monitor: Monitor) {
    let essence = |status: &Status| {
        (
            status.faults().map(|fault| fault.id.clone()).collect::<Vec<_>>(),
            status.sources.get(KMSG).data().is_some(),
        )
    };
    let (agent, directory) = (&monitor.agent, file.directory().display().to_string());
    let (mut updates, mut worker) = (agent.status.clone(), Worker::new(STATE.name));
    let file = Arc::new(Mutex::new(file));
    loop {
        let (is_last, saved) = (agent.stop.is_cancelled(), essence(&agent.status()));
        if is_last {
            agent.send(Event::Stopping).await;
        }
        let Ok(state) = monitor.state().await else { return };
        let file = file.clone();
        let save = move |(): &mut ()| file.lock().unwrap_or_else(PoisonError::into_inner).save(state);
        let failure = match worker.call(save).await {
            Ok(outcome) => outcome.err().map(|error| error.to_string()),
            Err(WorkerError::TimedOut) => Some("writing it hangs".to_owned()),
            Err(other) => Some(other.to_string()),
        };
        let reading = match failure {
            None => Reading::up(StateFileInfo { directory: directory.clone() }),
            Some(why) => Reading::failed(format!(
                "cannot save the state in {directory}: {why}; a restart could forget faults, so check that disk"
            )),
        };
        agent.record_change(STATE, reading).await;
        if is_last {
            return;
        }
        let changed = async { _ = updates.wait_for(|status| essence(status) != saved).await };
        agent.stop.run_until_cancelled(timeout(SAVE_EVERY, changed)).await;
    }
}

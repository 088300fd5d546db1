//! Tells the cluster what outlasts a fault: its record, and an Event for each pod that it has hit.
//!
//! When a whole fleet fails at once the API server must have room for the taints, so this waits, and keeps a slow pace.

mod pods;
mod records;

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::sleep;

use self::{pods::HitPods, records::Records};
use super::{api::NodeApi, plan, retry::Retry};
use crate::{
    model::{HISTORY, Mode, Reading},
    sources::Handle,
};

/// Before the first request of a run.
const HEAD_START: Duration = Duration::from_secs(2);
/// Between the steps of one.
const PAUSE: Duration = Duration::from_millis(500);

/// Runs until dropped.
pub(super) async fn keep(api: &NodeApi, agent: &Handle) {
    let (mut statuses, mut retry) = (agent.status.clone(), Retry::default());
    let (mut pods, mut records, mut pause) = (HitPods::new(), Records::new(api), HEAD_START);
    loop {
        let (status, is_kept) = (statuses.borrow_and_update().clone(), agent.settings().history.records);
        let mode =
            status.node_metadata.as_ref().map(|node| plan::mode(&node.labels, agent.settings().mode).0);
        let may_write = mode > Some(Mode::Observe);
        pods.note(&status);
        let is_pod_due = may_write && pods.is_due(&status);
        let task =
            (is_kept && mode.is_some() && retry.is_due()).then(|| records.next(&status, may_write)).flatten();
        let is_busy = is_pod_due || task.is_some();
        if is_busy {
            sleep(std::mem::replace(&mut pause, PAUSE)).await;
        }
        if is_pod_due {
            pods.step(api, &status, Timestamp::now()).await;
        } else if let Some(task) = task {
            match records.run(task, &mut pods, agent).await {
                Ok(()) => retry.succeeded(),
                Err(error) => _ = retry.failed(format!("cannot keep the fault records: {error}")),
            }
        }
        let reading = match retry.failure() {
            _ if !is_kept => Reading::Off { reason: "history.records is off".to_owned() },
            Some(why) => Reading::failed(why),
            None => records.reading(),
        };
        agent.record_change(HISTORY, reading).await;
        if !is_busy {
            pause = HEAD_START;
            if statuses.changed().await.is_err() {
                return;
            }
        }
    }
}

//! Stops the agents, which would otherwise put back what is removed.

use std::time::{Duration, Instant};

use anyhow::Context;
use jiff::{SignedDuration, Timestamp};

use super::Cleanup;
use crate::{
    model::text::counted,
    support::{
        call::Call,
        objects::{Metadata, Pod, Workload},
    },
};

/// How long after its deletionTimestamp a pod can still write. A pod on a dead node is never removed, but the
/// API server rejects its token after 60 s, and caches the last approval for 10 s more.
const TOKEN_GRACE_PERIOD: SignedDuration = SignedDuration::from_secs(75);

fn can_write(pod: &Pod, now: Timestamp) -> bool {
    !pod.has_ended()
        && pod.metadata.deletion_timestamp.is_none_or(|due| now.duration_since(due) < TOKEN_GRACE_PERIOD)
}

impl Cleanup<'_> {
    pub(super) async fn delete(&self, sets: &[Workload]) -> anyhow::Result<()> {
        for Metadata { namespace, name, .. } in sets.iter().map(|set| &set.metadata) {
            let path = format!("/apis/apps/v1/namespaces/{namespace}/daemonsets/{name}");
            let what = format!("the DaemonSet {namespace}/{name}");
            self.write(Call::delete(path)).await.with_context(|| format!("cannot delete {what}"))?;
            self.removed(&what);
        }
        Ok(())
    }

    /// Waits until no agent of this installation can write, and returns the pods of all installations. The
    /// inner error says which agents did not stop.
    pub(super) async fn wait_for_agents(&self) -> anyhow::Result<Result<Vec<Pod>, String>> {
        let mut fewest = usize::MAX;
        let mut last_progress = Instant::now();
        loop {
            let pods = self.cluster.agent_pods(None).await?;
            let now = Timestamp::now();
            let live = || pods.iter().filter(|pod| self.covers(&pod.metadata) && can_write(pod, now));
            let Some(Metadata { namespace, name, .. }) = live().next().map(|pod| &pod.metadata) else {
                return Ok(Ok(pods));
            };
            let count = live().count();
            if count < fewest {
                (self.say)(&format!("waiting for {} to stop", counted(count, "agent")));
                fewest = count;
                last_progress = Instant::now();
            } else if last_progress.elapsed() >= self.options.timeout {
                return Ok(Err(format!(
                    "{} did not stop, such as {namespace}/{name}, so no Node was cleared; \
                     check that nothing, such as Argo CD, recreates the DaemonSet, and run this again",
                    counted(count, "agent")
                )));
            }
            // Poll less often when the list is long.
            tokio::time::sleep(Duration::from_millis(500 + pods.len() as u64)).await;
        }
    }
}

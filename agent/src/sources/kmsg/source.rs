//! The source `kmsg`, which hands the kernel's records to the checks that subscribe to them.

use std::{path::Path, thread, time::Duration};

use regex::Regex;
use tokio::time::sleep;

use super::{Batch, Follower, Losses};
use crate::{
    engine::Event,
    model::{KMSG, KernelLog, KernelRecords, Reading},
    sources::{Absence, Handle, Source, Worker, host::HostPath},
};

const REOPEN_AFTER: Duration = Duration::from_secs(1);
/// In a storm, records are taken in batches and not one by one.
const MIN_PAUSE: Duration = Duration::from_millis(10);

/// `patterns` has one for each subscriber.
pub(crate) fn source(patterns: &'static [Regex]) -> Source {
    let summary = "The kernel log. Absent unless the agent is privileged";
    Source::with_loop(KMSG, summary, move |agent| follow(agent, patterns))
        .when_absent(Absence::ListedWithDevices)
}

async fn follow(agent: Handle, patterns: &'static [Regex]) {
    let (mut worker, mut losses) = (Worker::<Reader>::new(KMSG.name), Losses::default());
    let mut has_failed = false;
    loop {
        let (host, chosen) = (agent.host.clone(), agent.settings().kmsg.clone());
        let next = worker.call(move |reader| {
            // A read that missed its deadline has taken records that nobody got. Reading the log again brings
            // them back, and the checks skip what they have seen.
            if has_failed {
                *reader = Reader::default();
            }
            reader.next(&host, chosen.as_deref(), patterns, losses)
        });
        let outcome = next.await.unwrap_or_else(|error| Err(error.into()));
        has_failed = outcome.is_err();
        let shown = agent.status().sources.get(KMSG).clone();
        let reading = match outcome {
            Ok(Batch { records, is_drained, losses: so_far, file }) => {
                losses = so_far;
                let is_up = shown.data().is_some();
                if !records.is_empty() || (is_drained && !is_up) {
                    agent.send(Event::KernelLog(KernelRecords { records, is_drained, file })).await;
                }
                // It is up only once the checks have had the backlog.
                if is_up || is_drained {
                    Reading::up(KernelLog { lost_records: losses.records })
                } else {
                    continue;
                }
            }
            Err(unavailable) => unavailable,
        };
        if reading != shown {
            agent.record(KMSG, reading, agent.uptime()).await;
        }
        if has_failed {
            sleep(REOPEN_AFTER).await;
        }
    }
}

/// The open log, on the worker's thread.
#[derive(Default)]
struct Reader {
    follower: Option<Follower>,
    is_drained: bool,
}

impl Reader {
    /// At the end of the log, it first waits a few seconds for more.
    fn next(
        &mut self,
        host: &HostPath,
        chosen: Option<&Path>,
        patterns: &[Regex],
        losses: Losses,
    ) -> Result<Batch, Reading<KernelLog>> {
        if self.is_drained {
            thread::sleep(MIN_PAUSE);
            self.follower.take_if(|follower| !follower.wait());
        }
        let follower = match &mut self.follower {
            Some(follower) => follower,
            closed => closed.insert(Follower::open(host, chosen)?),
        };
        follower.read(patterns, losses).inspect(|batch| self.is_drained = batch.is_drained)
    }
}

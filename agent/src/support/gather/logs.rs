//! Pods' logs, through the API server.

use std::time::Duration;

use k8s_openapi::api::core::v1::ContainerStatus;

use super::Gather;
use crate::{
    archive::{Redactor, plain},
    model::text::binary_size,
    support::{call::Call, objects::Pod},
};

/// A kubelet serves only the newest file of a log, which it rotates at 10 MiB unless told otherwise.
const MAX_LOG_BYTES: usize = 32 << 20;
/// For a node that is not Ready. The API server would wait 30 s for it, on every try.
pub(super) const UNREADY_DEADLINE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Containers {
    First,
    /// Each line then names its own.
    All,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Run {
    Current,
    Previous,
}

fn has_log(container: &ContainerStatus, run: Run) -> bool {
    let has_run_before = container.last_state.as_ref().is_some_and(|state| state.terminated.is_some());
    has_run_before
        || (run == Run::Current && container.state.as_ref().is_some_and(|state| state.waiting.is_none()))
}

/// The prefix comes last, so that it parts no secret from its name.
fn fit_to_send(log: &[u8], prefix: &str, redactor: &Redactor) -> Vec<u8> {
    let mut lines = Vec::with_capacity(log.len());
    let each = log.split_inclusive(|&byte| byte == b'\n');
    each.for_each(|line| plain::push_line(&mut lines, line.strip_suffix(b"\n").unwrap_or(line)));
    let redacted = redactor.bytes(&lines);
    let parts: Vec<&[u8]> =
        redacted.split_inclusive(|&byte| byte == b'\n').flat_map(|line| [prefix.as_bytes(), line]).collect();
    parts.concat()
}

impl Gather<'_> {
    /// The file is empty if there is no such log.
    pub(super) async fn save_logs(&self, file: String, pod: &Pod, containers: Containers, run: Run) {
        let work = async || {
            let first = pod.spec.containers.first().map(|container| &container.name);
            let all = pod.status.init_container_statuses.iter().chain(&pod.status.container_statuses);
            let wanted = all
                .filter(|it| has_log(it, run) && (containers == Containers::All || Some(&it.name) == first));
            let (mut draft, mut outcome) = (self.folder.draft()?, Ok(()));
            for container in wanted {
                let prefix = self.redactor.text(&format!("[pod/{}/{}] ", pod.metadata.name, container.name));
                let prefix = if containers == Containers::All { prefix } else { String::new() };
                match self.log(&file, pod, &container.name, run, prefix).await {
                    Ok(log) => std::io::Write::write_all(&mut draft, &log)?,
                    Err(error) => outcome = Err(error.context(format!("the container {}", container.name))),
                }
                if outcome.is_err() && !self.fleet.is_ready(&pod.spec.node_name) {
                    break;
                }
            }
            self.folder.keep(&file, draft, true).and(outcome)
        };
        self.tasks.run(&file, work).await;
    }

    async fn log(
        &self,
        file: &str,
        pod: &Pod,
        container: &str,
        run: Run,
        prefix: String,
    ) -> anyhow::Result<Vec<u8>> {
        let path = format!("/api/v1/namespaces/{}/pods/{}/log", pod.metadata.namespace, pod.metadata.name);
        let mut call = Call::get(path).with("container", container).with("previous", run == Run::Previous);
        call = call.with("limitBytes", MAX_LOG_BYTES).at_most(MAX_LOG_BYTES);
        if let Some(since) = self.request.since {
            call = call.with("sinceTime", format!("{since:.0}"));
        }
        if !self.fleet.is_ready(&pod.spec.node_name) {
            call = call.once().within(UNREADY_DEADLINE);
        }
        let mut log = self.cluster.send(&call).await?;
        if log.len() == MAX_LOG_BYTES {
            // Half a secret might no longer look like one.
            log.truncate(log.iter().rposition(|&byte| byte == b'\n').unwrap_or(0));
            let limit = binary_size(MAX_LOG_BYTES as u64);
            self.tasks
                .gap(file, &format!("the log of {container} is cut after {limit}; give --since for its end"));
        }
        let redactor = self.redactor.clone();
        Ok(tokio::task::spawn_blocking(move || fit_to_send(&log, &prefix, &redactor)).await?)
    }
}

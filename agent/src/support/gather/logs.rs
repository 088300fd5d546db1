//! Pods' logs, through the API server.

use std::time::Duration;

use k8s_openapi::api::core::v1::ContainerStatus;

use super::Gather;
use crate::{
    archive::{Redactor, plain},
    model::text::binary_size,
    support::{call::Call, objects::Pod},
};

/// The most that is kept of one log: its end, where a failure is. A kubelet serves only its newest file, which it
/// rotates at 10 MiB by default.
const MAX_LOG_BYTES: usize = 32 << 20;
const LOG_TIMEOUT: Duration = Duration::from_secs(120);
/// The timeout for a node that is not Ready. The API server would wait 30 s for it on every attempt.
pub(super) const NOT_READY_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Containers {
    First,
    /// Each line is prefixed with its container's name.
    All,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum LogInstance {
    Current,
    Previous,
}

fn has_log(container: &ContainerStatus, run: LogInstance) -> bool {
    let has_run_before = container.last_state.as_ref().is_some_and(|state| state.terminated.is_some());
    has_run_before
        || (run == LogInstance::Current
            && container.state.as_ref().is_some_and(|state| state.waiting.is_none()))
}

/// Strips escape sequences, redacts, and prefixes each line. The prefix is added last, so that it cannot come
/// between a secret and its name.
fn redact_log(log: &[u8], prefix: &str, redactor: &Redactor) -> Vec<u8> {
    let mut lines = Vec::with_capacity(log.len());
    let each = log.split_inclusive(|&byte| byte == b'\n');
    each.for_each(|line| plain::push_line(&mut lines, line.strip_suffix(b"\n").unwrap_or(line)));
    let redacted = redactor.bytes(&lines);
    let parts: Vec<&[u8]> =
        redacted.split_inclusive(|&byte| byte == b'\n').flat_map(|line| [prefix.as_bytes(), line]).collect();
    parts.concat()
}

impl Gather<'_> {
    /// Writes a pod's logs to a file, which is empty if there is no such log.
    pub(super) async fn save_logs(&self, file: String, pod: &Pod, containers: Containers, run: LogInstance) {
        let work = async || {
            let first = pod.spec.containers.first().map(|container| &container.name);
            let all = pod.status.init_container_statuses.iter().chain(&pod.status.container_statuses);
            let wanted = all
                .filter(|it| has_log(it, run) && (containers == Containers::All || Some(&it.name) == first));
            let mut draft = self.folder.draft()?;
            let mut outcome = Ok(());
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
        run: LogInstance,
        prefix: String,
    ) -> anyhow::Result<Vec<u8>> {
        let path = format!("/api/v1/namespaces/{}/pods/{}/log", pod.metadata.namespace, pod.metadata.name);
        let mut call =
            Call::get(path).with("container", container).with("previous", run == LogInstance::Previous);
        call = call.with_timeout(LOG_TIMEOUT);
        if let Some(since) = self.options.since {
            call = call.with("sinceTime", format!("{since:.0}"));
        }
        if !self.fleet.is_ready(&pod.spec.node_name) {
            call = call.once().with_timeout(NOT_READY_TIMEOUT);
        }
        let (mut log, error) = self.cluster.read_end(&call, MAX_LOG_BYTES).await;
        let lacks_beginning = log.len() == MAX_LOG_BYTES;
        // A part of a line is dropped at either end, since redaction may not know a part of a secret.
        match error {
            Some(error) if log.is_empty() => return Err(error.into()),
            Some(error) => {
                log.truncate(log.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1));
                self.tasks.gap(file, &format!("the end of the log of {container} is missing: {error}"));
            }
            None => {}
        }
        if lacks_beginning {
            log.drain(..log.iter().position(|&byte| byte == b'\n').map_or(log.len(), |end| end + 1));
            let limit = binary_size(MAX_LOG_BYTES as u64);
            self.tasks.gap(file, &format!("only the last {limit} of the log of {container} are kept"));
        }
        let redactor = self.redactor.clone();
        Ok(tokio::task::spawn_blocking(move || redact_log(&log, &prefix, &redactor)).await?)
    }
}

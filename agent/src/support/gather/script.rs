//! Gets the output of `nvidia-bug-report.sh`: from the node's agent, or else from its driver pod.

use anyhow::Context;
use hyper::Method;
use kube::{Api, api::AttachParams};
use tempfile::NamedTempFile;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::{
    Gather, ScriptOn,
    agent::{Agent, Ask},
    node::{MAX_REPORT_BYTES, REPORT_WITHIN, Visit},
    unpack::{self, MAX_SCRIPT_OUTPUT_BYTES},
};
use crate::{
    model::text::binary_size,
    support::{
        call::{Call, CallError},
        objects::Pod,
        operator::DRIVER_SELECTORS,
    },
};

const DRIVER_CONTAINER: &str = "nvidia-driver-ctr";
/// A folder of its own, so that no earlier run's file is taken for this one's. It ends the script itself,
/// since closing the connection would not.
const COMMAND: &str = r#"folder=$(mktemp -d) && cd "$folder" || exit
timeout "$1" nvidia-bug-report.sh >console 2>&1
ended=$?
cat nvidia-bug-report.log.gz 2>/dev/null || ended=1
[ $ended = 0 ] || tail -n 3 console >&2
cd / && rm -rf "$folder"
exit $ended"#;
const MAX_COMPLAINT_BYTES: u64 = 4096;

impl Gather<'_> {
    pub(super) async fn driver_pods(&self, namespace: Option<&str>) -> anyhow::Result<Vec<Pod>> {
        let mut pods = Vec::new();
        for selector in DRIVER_SELECTORS.iter().filter(|_| self.request.script != ScriptOn::Never) {
            pods.extend(self.cluster.list(Call::list("api/v1", namespace, "pods").labelled(selector)).await?);
        }
        Ok(pods)
    }

    pub(super) async fn script(&self, visit: &Visit, agent: Option<&Pod>, driver: Option<&Pod>) {
        let name = &visit.node.name;
        let is_wanted = match self.request.script {
            ScriptOn::Auto => self.request.names.contains(name) || visit.has_problem(),
            on => on == ScriptOn::All,
        };
        if !is_wanted || !(visit.has_gpu() || driver.is_some()) {
            return;
        }
        let work = async || {
            let why_not = match agent {
                Some(agent) => match self.script_by_agent(visit, agent).await? {
                    Ok(()) => return Ok(()),
                    Err(why_not) => why_not,
                },
                None => "no agent answers".to_owned(),
            };
            match driver {
                Some(_) if !visit.node.ready => anyhow::bail!("{why_not}, and the node is not Ready"),
                Some(driver) => self
                    .script_in_pod(visit, driver)
                    .await
                    .with_context(|| format!("in {}", driver.metadata.name)),
                None => anyhow::bail!("{why_not}, and there is no driver pod"),
            }
        };
        self.tasks.run_slow(&format!("nvidia-bug-report.sh on {name}"), work).await;
    }

    fn keep_script_output(&self, visit: &Visit, output: NamedTempFile) -> anyhow::Result<()> {
        let file = format!("nvidia-bug-report_{}.log.gz", visit.node.name);
        self.folder.keep(&file, output, false).map(|path| visit.link("nvidia-bug-report", path))
    }

    /// The inner error is why the script never ran, after which another way may be tried.
    async fn script_by_agent(&self, visit: &Visit, pod: &Pod) -> anyhow::Result<Result<(), String>> {
        let (mut report, output) = (self.folder.draft()?, self.folder.draft()?);
        let (path, deadline) = ("/v1/reports?nvidiaScript=full", self.request.script_timeout + REPORT_WITHIN);
        let ask = Ask { method: Method::POST, path, largest: MAX_REPORT_BYTES, deadline };
        // A refusal is the settings' word, so the script is not then run behind their back.
        Agent::new(self.cluster, pod).ask(&ask, &mut report).await?;
        let contents = unpack::look_into(report.reopen()?, Some(output.reopen()?)).await?;
        if contents.has_script_output {
            self.keep_script_output(visit, output)?;
        }
        let run = contents.collectors.into_iter().find(|collector| collector.name == "nvidia-script");
        let run = run.context("the agent's report does not say how it went")?;
        let why = run.reason.unwrap_or_else(|| run.outcome.clone());
        match run.outcome.as_str() {
            "collected" if contents.has_script_output => Ok(Ok(())),
            "absent" => Ok(Err(why)),
            _ => anyhow::bail!(why),
        }
    }

    async fn script_in_pod(&self, visit: &Visit, pod: &Pod) -> anyhow::Result<()> {
        let containers = pod.spec.containers.iter().map(|container| container.name.as_str());
        let container = containers.min_by_key(|name| *name != DRIVER_CONTAINER).unwrap_or_default();
        let pods: Api<k8s_openapi::api::core::v1::Pod> =
            Api::namespaced(self.cluster.client.clone(), &pod.metadata.namespace);
        let (seconds, mut output) =
            (self.request.script_timeout.as_secs().max(1).to_string(), self.folder.draft()?);
        let run = async {
            let how = AttachParams::default().container(container).max_stdout_buf_size(64 << 10);
            let process = pods.exec(&pod.metadata.name, ["sh", "-c", COMMAND, "sh", &seconds], &how).await;
            let mut process = process.map_err(CallError::from)?;
            let ((stdout, stderr), status) =
                process.stdout().zip(process.stderr()).zip(process.take_status()).context("no output")?;
            let mut complaint = Vec::new();
            tokio::try_join!(
                copy(stdout, MAX_SCRIPT_OUTPUT_BYTES, &mut output),
                copy(stderr, MAX_COMPLAINT_BYTES, &mut complaint)
            )?;
            let status = status.await.context("the connection broke")?;
            let (message, complaint) =
                (status.message.unwrap_or_default(), String::from_utf8_lossy(&complaint));
            anyhow::ensure!(status.status.as_deref() == Some("Success"), "{} ({message})", complaint.trim());
            Ok(())
        };
        let deadline = self.request.script_timeout + REPORT_WITHIN;
        let outcome = tokio::time::timeout(deadline, run)
            .await
            .unwrap_or_else(|_| Err(CallError::late(deadline).into()));
        // Even half of it may have what is needed.
        if output.as_file().metadata()?.len() > 0 {
            self.keep_script_output(visit, output)?;
        }
        outcome
    }
}

async fn copy(
    from: impl AsyncRead + Unpin,
    largest: u64,
    to: &mut impl std::io::Write,
) -> anyhow::Result<()> {
    let (mut from, mut chunk) = (from.take(largest), vec![0; 64 << 10]);
    loop {
        match from.read(&mut chunk).await? {
            0 if from.limit() == 0 => {
                anyhow::bail!("it wrote more than the limit of {}", binary_size(largest))
            }
            0 => return Ok(()),
            length => to.write_all(chunk.get(..length).unwrap_or_default())?,
        }
    }
}

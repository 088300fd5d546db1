//! One node's part of a gather: its agent's status, report and captures.

use std::{cell::RefCell, time::Duration};

use anyhow::Context;
use hyper::Method;
use serde::Deserialize;
use serde_json::Value;
use tempfile::NamedTempFile;

use super::{
    Gather,
    agent::{Agent, Ask},
    folder::{Folder, NODES},
    logs::UNREADY_DEADLINE,
    unpack,
};
use crate::{
    archive::html,
    model::{Capture, text::binary_size},
    support::{nodes::NodeView, objects::Pod},
};

const FIRST_ANSWER_WITHIN: Duration = Duration::from_secs(20);
pub(super) const REPORT_WITHIN: Duration = Duration::from_secs(120);
const CAPTURES_WITHIN: Duration = Duration::from_secs(600);
const MAX_JSON_BYTES: u64 = 16 << 20;
pub(super) const MAX_REPORT_BYTES: u64 = 256 << 20;
const MAX_CAPTURES_BYTES: u64 = 512 << 20;
const MAX_CAPTURES: usize = 200;
const MAX_FINDINGS: usize = 100;

/// What has been learnt of a node so far.
pub(super) struct Visit {
    pub(super) node: NodeView,
    folder: String,
    pub(super) told: RefCell<Option<Told>>,
    /// What to call each of its files, and where it is.
    pub(super) links: RefCell<Vec<(String, String)>>,
}

/// From the agent's status, which may be of another version than this command.
pub(super) struct Told {
    pub(super) problems: Vec<String>,
    pub(super) has_fault: bool,
    pub(super) warnings: Vec<String>,
    pub(super) driver: Option<String>,
    has_gpu: bool,
}

impl Told {
    fn of(status: &Value) -> Self {
        let text =
            |item: &Value, name: &str| item.get(name).and_then(Value::as_str).unwrap_or_default().to_owned();
        let items =
            |name: &str| status.get(name).and_then(Value::as_array).into_iter().flatten().take(MAX_FINDINGS);
        let problems = || items("verdicts").filter(|verdict| text(verdict, "state") == "problem");
        let warnings = items("findings").filter(|finding| !text(finding, "action").ends_with("Required"));
        let sources =
            status.get("sources").and_then(Value::as_object).into_iter().flatten().take(MAX_FINDINGS);
        let failed = sources.filter(|(_, source)| text(source, "state") == "failed");
        let failed =
            failed.map(|(name, source)| format!("the source {name} has failed: {}", text(source, "reason")));
        Self {
            problems: problems()
                .map(|it| format!("{}: {}", text(it, "check"), text(it, "message")))
                .collect(),
            has_fault: problems().any(|verdict| text(verdict, "check").ends_with("-fault")),
            warnings: warnings.map(|finding| text(finding, "message")).chain(failed).collect(),
            has_gpu: status
                .pointer("/sources/pci/data")
                .and_then(Value::as_array)
                .into_iter()
                .flatten()
                .any(|it| text(it, "kind") == "gpu"),
            driver: status
                .pointer("/sources/nvml/data/driverVersion")
                .and_then(Value::as_str)
                .map(str::to_owned),
        }
    }
}

impl Visit {
    pub(super) fn new(node: NodeView, folder: &Folder) -> Self {
        let folder = folder.claim(&format!("{NODES}/{}", node.name));
        Self { node, folder, told: RefCell::default(), links: RefCell::default() }
    }

    pub(super) fn link(&self, label: &str, path: String) {
        self.links.borrow_mut().push((label.to_owned(), path));
    }

    pub(super) fn has_problem(&self) -> bool {
        self.node.has_problem || self.told.borrow().as_ref().is_some_and(|told| !told.problems.is_empty())
    }

    pub(super) fn has_gpu(&self) -> bool {
        self.node.gpus.is_some()
            || self.told.borrow().as_ref().is_some_and(|told| told.has_gpu || told.driver.is_some())
    }

    pub(super) fn pod_among<'a>(&self, pods: &'a [Pod]) -> Option<&'a Pod> {
        let here = pods.iter().filter(|pod| pod.spec.node_name == self.node.name);
        here.min_by_key(|pod| (pod.metadata.owner_references.is_empty(), !pod.is_running()))
    }
}

#[derive(Deserialize)]
struct Captures {
    reports: Vec<Capture>,
}

impl Gather<'_> {
    pub(super) async fn visit(&self, visit: &Visit, agents: &[Pod], drivers: &[Pod]) {
        let (name, pod) = (&visit.node.name, visit.pod_among(agents));
        let work = async || {
            let mut agent = Agent::new(self.cluster, pod.context("it has no agent")?);
            let reached = self.agents_status(visit, &mut agent).await;
            reached.with_context(|| {
                if visit.node.ready { "cannot reach its agent" } else { "the node is not Ready" }
            })?;
            let report = self.report(visit, &mut agent).await;
            if let Err(why) = self.captures(visit, &mut agent).await {
                self.tasks.gap(&format!("the captures of {name}"), &why);
            }
            report
        };
        self.tasks.run(&format!("the report of {name}"), work).await;
        let has_answered = visit.told.borrow().is_some();
        self.script(visit, pod.filter(|_| has_answered), visit.pod_among(drivers)).await;
    }

    async fn agents_status(&self, visit: &Visit, agent: &mut Agent<'_>) -> anyhow::Result<()> {
        let deadline = if visit.node.ready { FIRST_ANSWER_WITHIN } else { UNREADY_DEADLINE };
        let mut json = Vec::new();
        agent
            .ask(
                &Ask { method: Method::GET, path: "/v1/status", largest: MAX_JSON_BYTES, deadline },
                &mut json,
            )
            .await?;
        visit.told.replace(Some(Told::of(&serde_json::from_slice(&json).context("its status is not JSON")?)));
        Ok(())
    }

    async fn report(&self, visit: &Visit, agent: &mut Agent<'_>) -> anyhow::Result<()> {
        let mut draft = self.folder.draft()?;
        let ask = Ask {
            method: Method::POST,
            path: "/v1/reports",
            largest: MAX_REPORT_BYTES,
            deadline: REPORT_WITHIN,
        };
        agent.ask(&ask, &mut draft).await?;
        let contents = self.keep_report(visit, "report", "report.tar.gz", draft).await?;
        if let Some(summary) = &contents.summary {
            // The page's own policy is the node's word. This one is ours.
            let own = summary.strip_prefix(html::START.as_bytes()).unwrap_or(summary);
            let page = [html::START.as_bytes(), own].concat();
            let mut draft = self.folder.draft()?;
            std::io::Write::write_all(&mut draft, &page)?;
            visit.link(
                "summary",
                self.folder.keep(&format!("{}/summary.html", visit.folder), draft, contents.is_redacted())?,
            );
        }
        Ok(())
    }

    /// One that cannot be read is kept too, and counts as not redacted.
    async fn keep_report(
        &self,
        visit: &Visit,
        label: &str,
        name: &str,
        draft: NamedTempFile,
    ) -> anyhow::Result<unpack::Contents> {
        let contents = unpack::look_into(draft.reopen()?, None).await;
        let is_redacted = contents.as_ref().is_ok_and(unpack::Contents::is_redacted);
        visit.link(label, self.folder.keep(&format!("{}/{name}", visit.folder), draft, is_redacted)?);
        contents
    }

    async fn captures(&self, visit: &Visit, agent: &mut Agent<'_>) -> anyhow::Result<()> {
        let (mut json, method) = (Vec::new(), Method::GET);
        agent
            .ask(
                &Ask { method, path: "/v1/reports", largest: MAX_JSON_BYTES, deadline: FIRST_ANSWER_WITHIN },
                &mut json,
            )
            .await?;
        let captures =
            serde_json::from_slice::<Captures>(&json).context("their list cannot be read")?.reports;
        let newest_first = captures.iter().rev().filter(|capture| self.request.is_recent(Some(capture.time)));
        let all = async {
            let (mut room, limit) = (MAX_CAPTURES_BYTES, binary_size(MAX_CAPTURES_BYTES));
            for (index, Capture { id, bytes, .. }) in newest_first.enumerate() {
                let left = room.checked_sub(*bytes).filter(|_| index < MAX_CAPTURES);
                room = left
                    .with_context(|| format!("the older are over the limit of {MAX_CAPTURES}, or {limit}"))?;
                if let Err(why) = self.capture(visit, agent, id, *bytes).await {
                    self.tasks.gap(&format!("the capture {id} of {}", visit.node.name), &why);
                }
            }
            Ok(())
        };
        tokio::time::timeout(CAPTURES_WITHIN, all).await.context("they took too long")?
    }

    async fn capture(
        &self,
        visit: &Visit,
        agent: &mut Agent<'_>,
        id: &str,
        bytes: u64,
    ) -> anyhow::Result<()> {
        let is_plain = id.len() <= 128 && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        anyhow::ensure!(is_plain, "that is no capture's id");
        let (mut draft, path) = (self.folder.draft()?, format!("/v1/reports/{id}"));
        agent
            .ask(
                &Ask { method: Method::GET, path: &path, largest: bytes, deadline: REPORT_WITHIN },
                &mut draft,
            )
            .await?;
        self.keep_report(visit, id, &format!("captures/{id}.tar.gz"), draft).await.map(drop)
    }
}

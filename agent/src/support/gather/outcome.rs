//! The result of a gather: what was collected and what is missing. It is written as `gather.json`, a public
//! format that users store.

use std::{collections::BTreeSet, path::PathBuf};

use jiff::Timestamp;
use serde::Serialize;

use super::{
    Gather,
    folder::{INDEX, LOG, MANIFEST},
    node::GatheredNode,
    tasks::Gap,
};
use crate::model::{VERSION, text::counted};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct GatherResult {
    format_version: u32,
    pub(super) version: &'static str,
    pub(super) time: Timestamp,
    nodes: Vec<String>,
    pub(crate) gaps: Vec<Gap>,
    /// The files that were collected.
    pub(super) files: BTreeSet<String>,
    pub(super) not_redacted: BTreeSet<String>,
    #[serde(skip)]
    path: PathBuf,
    #[serde(skip)]
    has_own_patterns: bool,
}

impl GatherResult {
    fn gap_lines(&self) -> String {
        self.gaps.iter().map(|Gap { what, why }| format!("missing: {what}: {why}\n")).collect()
    }

    fn redaction_lines(&self) -> String {
        let mut lines: String =
            self.not_redacted.iter().map(|path| format!("NOT REDACTED: {path}\n")).collect();
        if lines.is_empty() {
            lines += "Every file is redacted by pattern matching. Review them before you share them.\n";
        }
        if self.has_own_patterns {
            lines += "--redact does not apply to nodes/, where each agent's own settings apply.\n";
        }
        lines
    }

    pub(crate) fn last_lines(&self) -> String {
        let nodes = counted(self.nodes.len(), "node");
        let gaps = counted(self.gaps.len(), "gap");
        let path = self.path.display();
        format!(
            "{}Gathered {nodes} into {path}, with {gaps}. Start with {INDEX}.\n{}",
            self.gap_lines(),
            self.redaction_lines()
        )
    }
}

impl Gather<'_> {
    pub(super) fn finish(self, gathered_nodes: &[GatheredNode]) -> anyhow::Result<GatherResult> {
        if self.options.is_must_gather {
            self.folder.write("version", format!("Plimsoll\n{VERSION}\n").as_bytes())?;
        }
        let (gaps, log) = self.tasks.close();
        let not_redacted = self.folder.files(false);
        let outcome = GatherResult {
            format_version: 1,
            version: VERSION,
            time: Timestamp::now(),
            nodes: gathered_nodes.iter().map(|gathered| self.redactor.text(&gathered.node.name)).collect(),
            gaps,
            files: &self.folder.files(true) | &not_redacted,
            not_redacted,
            path: PathBuf::new(),
            has_own_patterns: self.options.patterns.is_some(),
        };
        self.folder.write(INDEX, self.index(gathered_nodes, &outcome)?.as_bytes())?;
        self.folder.write(MANIFEST, (serde_json::to_string_pretty(&outcome)? + "\n").as_bytes())?;
        self.folder.write(LOG, (log + &outcome.redaction_lines()).as_bytes())?;
        self.folder.write("must-gather.stderr.log", outcome.gap_lines().as_bytes())?;
        Ok(GatherResult { path: self.folder.close()?, ..outcome })
    }
}

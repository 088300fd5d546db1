//! The end of a gather: what it has, and what it lacks. `gather.json` is public, and users store it.

use std::{collections::BTreeSet, path::PathBuf};

use jiff::Timestamp;
use serde::Serialize;

use super::{
    Gather,
    folder::{INDEX, LOG, MANIFEST},
    node::Visit,
    tasks::Gap,
};
use crate::model::{VERSION, text::counted};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Outcome {
    format_version: u32,
    pub(super) version: &'static str,
    pub(super) time: Timestamp,
    nodes: Vec<String>,
    pub(crate) gaps: Vec<Gap>,
    /// Those that were collected.
    pub(super) files: BTreeSet<String>,
    pub(super) not_redacted: BTreeSet<String>,
    #[serde(skip)]
    path: PathBuf,
    #[serde(skip)]
    has_own_patterns: bool,
}

impl Outcome {
    fn gap_lines(&self) -> String {
        self.gaps.iter().map(|Gap { what, why }| format!("missing: {what}: {why}\n")).collect()
    }

    fn redaction_lines(&self) -> String {
        let mut lines: String =
            self.not_redacted.iter().map(|path| format!("NOT REDACTED: {path}\n")).collect();
        if lines.is_empty() {
            lines += "Every file is redacted, by patterns. Look before you send them to a stranger.\n";
        }
        if self.has_own_patterns {
            lines += "--redact does not reach nodes/, where each agent's own settings apply.\n";
        }
        lines
    }

    pub(crate) fn last_lines(&self) -> String {
        let (nodes, gaps) = (counted(self.nodes.len(), "node"), counted(self.gaps.len(), "gap"));
        let path = self.path.display();
        format!(
            "{}Gathered {nodes} into {path}, with {gaps}. Start with {INDEX}.\n{}",
            self.gap_lines(),
            self.redaction_lines()
        )
    }
}

impl Gather<'_> {
    pub(super) fn finish(self, visits: &[Visit]) -> anyhow::Result<Outcome> {
        if self.request.is_must_gather {
            self.folder.write("version", format!("Plimsoll\n{VERSION}\n").as_bytes())?;
        }
        let ((gaps, log), not_redacted) = (self.tasks.close(), self.folder.files(false));
        let outcome = Outcome {
            format_version: 1,
            version: VERSION,
            time: Timestamp::now(),
            nodes: visits.iter().map(|visit| self.redactor.text(&visit.node.name)).collect(),
            gaps,
            files: &self.folder.files(true) | &not_redacted,
            not_redacted,
            path: PathBuf::new(),
            has_own_patterns: self.request.patterns.is_some(),
        };
        self.folder.write(INDEX, self.index(visits, &outcome)?.as_bytes())?;
        self.folder.write(MANIFEST, (serde_json::to_string_pretty(&outcome)? + "\n").as_bytes())?;
        self.folder.write(LOG, (log + &outcome.redaction_lines()).as_bytes())?;
        self.folder.write("must-gather.stderr.log", outcome.gap_lines().as_bytes())?;
        Ok(Outcome { path: self.folder.close()?, ..outcome })
    }
}

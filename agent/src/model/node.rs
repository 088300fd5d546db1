//! What the agent knows of its own Node.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    Drill, Mode,
    keys::{ACKNOWLEDGE_ANNOTATION, DRILL_ANNOTATION},
};

const MAX_ACKNOWLEDGED_IDS: usize = 256;

/// The reading of the source `node`, while the agent can read and write its Node.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct NodeLink {
    /// The mode in force, after the Node's own label.
    pub(crate) mode: Mode,
}

/// The Node's labels and annotations, through which people and operators steer the agent, and what its kubelet says.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct NodeMetadata {
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) annotations: BTreeMap<String, String>,
    /// The message of the condition Ready, while that is not True.
    pub(crate) unready_because: Option<String>,
    /// Whether it is cordoned, or has a hard taint of Plimsoll's.
    pub(crate) is_fenced: bool,
    /// The machine's id from its firmware, which outlasts a new image and a new Node.
    pub(crate) system_uuid: Option<String>,
}

impl NodeMetadata {
    fn listed_ids(&self) -> impl Iterator<Item = &str> {
        let ids = self.annotations.get(ACKNOWLEDGE_ANNOTATION).map_or("", String::as_str);
        ids.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').filter(|id| !id.is_empty())
    }

    /// The ids of the faults that someone has dealt with.
    pub(crate) fn acknowledged(&self) -> Vec<String> {
        self.listed_ids().take(MAX_ACKNOWLEDGED_IDS).map(str::to_ascii_lowercase).collect()
    }

    pub(crate) fn drill(&self) -> Option<Drill> {
        Drill::parse(self.annotations.get(DRILL_ANNOTATION)?)
    }

    /// A warning for the log, if some of those ids are ignored.
    pub(crate) fn mistake(&self) -> Option<String> {
        self.listed_ids().nth(MAX_ACKNOWLEDGED_IDS).map(|_| {
            format!(
                "the annotation {ACKNOWLEDGE_ANNOTATION} has more than {MAX_ACKNOWLEDGED_IDS} ids; \
                 the rest are ignored, so remove the old ones"
            )
        })
    }
}

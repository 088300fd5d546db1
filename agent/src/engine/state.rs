//! What outlives the agent: a JSON object with a section for each check that has faults.

use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use crate::model::text::printable;

/// The contents of the state file, without its version.
pub(crate) type StateDocument = Map<String, Value>;

/// Where in the document a check keeps its state.
#[derive(Clone, Copy)]
pub(crate) enum Section {
    /// Under this key, which for a new check is its id.
    Named(&'static str),
    /// In the document's own top level, which one check has for itself.
    TopLevel,
}

impl Section {
    /// Sets the fields that `contents` has. Any others are from another release, and stay.
    pub(super) fn write(self, document: &mut StateDocument, contents: &impl Serialize) {
        let Ok(Value::Object(fields)) = serde_json::to_value(contents) else { return };
        match self {
            Self::TopLevel => document.extend(fields),
            Self::Named(key) => match document.get_mut(key) {
                Some(Value::Object(section)) => section.extend(fields),
                _ => _ = document.insert(key.to_owned(), fields.into()),
            },
        }
    }
}

/// What rules are started from.
pub(crate) struct Saved {
    pub(crate) document: StateDocument,
    /// `None` if the host does not tell, which counts as no reboot.
    pub(crate) boot_id: Option<String>,
    pub(crate) time: Timestamp,
    /// What is wrong with each section that could not be read. Its check starts afresh.
    pub(crate) damage: Vec<String>,
}

impl Saved {
    pub(crate) fn new(document: StateDocument, boot_id: Option<String>, time: Timestamp) -> Self {
        Self { document, boot_id, time, damage: Vec::new() }
    }

    pub(super) fn read<T: DeserializeOwned + Default>(&mut self, section: Section, check: &str) -> T {
        let read = match section {
            Section::TopLevel => T::deserialize(&self.document),
            Section::Named(key) => self.document.get(key).map_or_else(|| Ok(T::default()), T::deserialize),
        };
        read.unwrap_or_else(|error| {
            self.damage.push(format!("the state of {check} is damaged ({})", printable(&error.to_string())));
            T::default()
        })
    }
}

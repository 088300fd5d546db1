//! The labels that the checks want on the Node.

use std::collections::BTreeMap;

/// A label goes when a source shows that it is untrue. While a source cannot tell, it stays as it is.
pub(crate) struct NodeLabels<'a> {
    /// Those that the Node has.
    pub(crate) current: &'a BTreeMap<String, String>,
    pub(crate) wanted: BTreeMap<String, String>,
}

impl<'a> NodeLabels<'a> {
    pub(crate) fn new(current: &'a BTreeMap<String, String>) -> Self {
        Self { current, wanted: BTreeMap::new() }
    }

    /// Wants the label to have `value` if that is known, and else the value that it has.
    pub(crate) fn set(&mut self, key: &str, is_known: bool, value: Option<String>) {
        let value = if is_known { value } else { self.current.get(key).cloned() };
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            self.wanted.insert(key.to_owned(), value);
        }
    }

    /// For a number of devices. There is no label for none.
    pub(crate) fn set_count(&mut self, key: &str, is_known: bool, count: usize) {
        self.set(key, is_known, (count > 0).then(|| count.to_string()));
    }

    /// For `true` if there is any device. One that is seen is there, whatever else is not known.
    pub(crate) fn set_present(&mut self, key: &str, is_known: bool, count: usize) {
        self.set(key, is_known || count > 0, (count > 0).then(|| "true".to_owned()));
    }
}

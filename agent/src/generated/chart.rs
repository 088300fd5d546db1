//! What the chart's admission policies let an agent write.

use super::{NOTICE, assert_current};
use crate::{checks, model::keys::LabelKey};

#[test]
fn the_charts_allow_lists_are_current() {
    let list = |name: &str, items: Vec<String>| {
        format!("{name}:\n{}", items.iter().map(|item| format!("  - {item}\n")).collect::<String>())
    };
    // In brackets, a dot needs no backslash in YAML or CEL.
    let pattern = |key: LabelKey| match key {
        LabelKey::Exact(key) => key.replace('.', "[.]"),
        LabelKey::WithId(prefix) => prefix.replace('.', "[.]") + "[0-9a-fA-F]*",
    };
    let lists = [
        format!("# All that an agent owns on its Node. {NOTICE}\n"),
        list("taintKeys", checks::specs().map(|spec| spec.taint_key()).collect()),
        list("conditionTypes", checks::specs().map(|spec| spec.condition.to_owned()).collect()),
        list("labelPatterns", checks::label_keys().map(pattern).collect()),
    ];
    assert_current("deploy/helm/plimsoll/files/checks.yaml", &lists.concat());
}

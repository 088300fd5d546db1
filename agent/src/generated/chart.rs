//! What the chart needs to know of the checks.

use super::{NOTICE, assert_current};
use crate::{
    checks,
    model::{Lifecycle, keys::LabelKey},
};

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
    let faults = checks::specs().filter(|spec| matches!(spec.lifecycle, Lifecycle::Fault));
    let lists = [
        format!("# All that an agent owns on its Node. {NOTICE}\n"),
        list("taintKeys", checks::specs().map(|spec| spec.taint_key()).collect()),
        list("conditionTypes", checks::specs().map(|spec| spec.condition.to_owned()).collect()),
        list("labelPatterns", checks::label_keys().map(pattern).collect()),
        "# The pressure-only profile switches these off.\n".to_owned(),
        list("faultChecks", faults.map(|spec| spec.id.to_owned()).collect()),
    ];
    assert_current("deploy/helm/plimsoll/files/checks.yaml", &lists.concat());
}

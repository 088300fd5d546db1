//! The chart and the other files in `deploy`, as data.

use std::process::Command;

use serde_json::Value;

use crate::{in_repository, input, outcome};

/// The exit code, stdout and stderr, for the release `other`.
pub fn helm_template(values: &Value) -> (i32, String, String) {
    let mut helm = Command::new("helm");
    helm.args(["template", "other", "--values", "-"]).arg(in_repository("deploy/helm/plimsoll"));
    outcome(helm.stdin(input(&values.to_string())))
}

/// The chart's objects of one kind.
#[track_caller]
pub fn rendered(values: &Value, kind: &str) -> Vec<Value> {
    let (code, manifests, error) = helm_template(values);
    assert_eq!(code, 0, "{error}");
    let objects = manifests.split("\n---\n").map(|text| serde_saphyr::from_str::<Value>(text).unwrap());
    objects.filter(|object| object["kind"] == kind).collect()
}

pub fn yaml_file(path: &str) -> Value {
    serde_saphyr::from_str(&std::fs::read_to_string(in_repository(path)).unwrap()).unwrap()
}

/// One for each check, from the list that the agent generates for the chart.
pub fn condition_types() -> Vec<String> {
    let lists: Value =
        serde_saphyr::from_str(&crate::page("deploy/helm/plimsoll/files/checks.yaml")).unwrap();
    serde_json::from_value(lists["conditionTypes"].clone()).unwrap()
}

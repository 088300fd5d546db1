//! What our chart and the GPU Operator's need to know of the checks.

use super::{NOTICE, assert_current};
use crate::{
    checks,
    model::{Lifecycle, Spec, keys::LabelKey},
};

fn faults() -> impl Iterator<Item = &'static Spec> {
    checks::specs().filter(|spec| matches!(spec.lifecycle, Lifecycle::Fault))
}

#[test]
fn the_gpu_operators_tolerations_are_current() {
    let ours = |indent: &str| -> String {
        faults().map(|spec| format!("{indent}- {{key: {}, operator: Exists}}\n", spec.taint_key())).collect()
    };
    let values = format!(
        "\
# Values for NVIDIA's gpu-operator chart, so that its pods can run on a node that Plimsoll has tainted.
# Helm replaces a list whole, so each begins with that chart's own entries. Add any of yours to your copy.
# {NOTICE}
daemonsets:
  tolerations:
    - {{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}}
{}node-feature-discovery:
  worker:
    tolerations:
      - {{key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}}
      - {{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}}
{}",
        ours("    "),
        ours("      "),
    );
    assert_current("deploy/gpu-operator/values.yaml", &values);
}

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
        "# The pressure-only profile switches these off.\n".to_owned(),
        list("faultChecks", faults().map(|spec| spec.id.to_owned()).collect()),
    ];
    assert_current("deploy/helm/plimsoll/files/checks.yaml", &lists.concat());
}

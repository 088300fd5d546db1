//! Finds NVIDIA's GPU Operator and its components, by the labels that NVIDIA's must-gather script uses.

use serde_json::Value;

use super::{
    Cluster,
    call::{ApiError, Call},
    objects::{Metadata, Pod, Workload},
};
use crate::checks::nvidia::operator::{NAMESPACES, is_component_name};

const OPERATOR: &str = "app=gpu-operator";
pub(super) const DRIVER_SELECTORS: [&str; 3] =
    ["openshift.driver-toolkit", "app=nvidia-driver-daemonset", "app=nvidia-vgpu-manager-daemonset"];

fn matches(object: &Metadata, selector: &str) -> bool {
    match selector.split_once('=') {
        Some((key, value)) => object.label(key) == Some(value),
        None => object.labels.contains_key(selector),
    }
}

pub(super) fn is_operator(pod: &Metadata) -> bool {
    matches(pod, OPERATOR)
}

fn is_driver(pod: &Metadata) -> bool {
    DRIVER_SELECTORS.iter().any(|selector| matches(pod, selector))
}

/// Whether an object belongs to the GPU Operator, whose namespace can hold users' jobs too.
pub(super) fn is_component(object: &Metadata) -> bool {
    let keys =
        ["app", "app.kubernetes.io/name", "app.kubernetes.io/component", "app.kubernetes.io/managed-by"];
    is_driver(object) || keys.into_iter().filter_map(|key| object.label(key)).any(is_component_name)
}

impl Cluster {
    /// Finds the Operator's namespace from its pod, or else its Deployment. Any workload can have these
    /// labels, so the default namespaces are preferred.
    pub(super) async fn operator_namespace(&self) -> Result<Option<String>, ApiError> {
        let pods: Vec<Pod> = self.list(Call::get("/api/v1/pods").labelled(OPERATOR)).await?;
        let mut found: Vec<String> = pods.into_iter().map(|pod| pod.metadata.namespace).collect();
        if found.is_empty() {
            let call =
                Call::get("/apis/apps/v1/deployments").labelled("app.kubernetes.io/component=gpu-operator");
            found.extend(self.list(call).await?.into_iter().map(|it: Workload| it.metadata.namespace));
        }
        Ok(found.into_iter().min_by_key(|namespace| !NAMESPACES.contains(&namespace.as_str())))
    }

    pub(super) async fn cluster_policies(&self) -> Result<Vec<Value>, ApiError> {
        const API: &str = "apis/nvidia.com/v1";
        if !self.has_api(API).await? {
            return Ok(Vec::new());
        }
        Ok(ApiError::none_if_not_found(self.list(Call::list(API, None, "clusterpolicies")).await)?
            .unwrap_or_default())
    }
}

#[test]
fn a_job_that_only_mentions_gpus_is_no_component() {
    let with = |key: &str, value: &str| Metadata {
        labels: [(key.into(), value.into())].into(),
        ..Metadata::default()
    };
    let labelled =
        [with("app", "nvidia-dcgm-exporter"), with("app", "gpu-burn"), with("team", "nvidia-research")];
    assert_eq!(labelled.each_ref().map(is_component), [true, false, false]);
}

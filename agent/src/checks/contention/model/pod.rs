//! Pods' pressure, as the outputs show it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Stalls;
use crate::model::{PodName, Resource};

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Pod {
    /// For a static pod this is the kubelet's own, not the mirror pod's.
    pub(crate) uid: String,
    /// Unknown until the kubelet has made the pod's log folder.
    pub(crate) name: Option<PodName>,
    pub(crate) pressure: BTreeMap<Resource, Stalls>,
}

/// A pod that waits on a limit of its own, which says nothing about the node.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub(crate) struct SelfLimited {
    #[serde(flatten)]
    pub(crate) name: PodName,
    pub(crate) resource: Resource,
    /// In words, such as "its CPU limit of 100m".
    pub(crate) limit: String,
    pub(crate) waiting_ratio: f64,
}

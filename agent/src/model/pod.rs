//! Pods, and the devices that they have been given.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::text::printable;

#[derive(Clone, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct PodName {
    pub(crate) namespace: String,
    pub(crate) pod: String,
    /// The KubeVirt VM that this pod is the launcher of.
    pub(crate) vm: Option<String>,
}

impl PodName {
    pub(crate) fn new(namespace: &str, pod: &str) -> Self {
        // KubeVirt names a launcher after its VM, and Kubernetes adds a random ending.
        let vm = pod.strip_prefix("virt-launcher-").and_then(|rest| Some(rest.rsplit_once('-')?.0));
        Self { namespace: printable(namespace), pod: printable(pod), vm: vm.map(printable) }
    }
}

impl fmt::Display for PodName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.vm {
            Some(vm) => write!(f, "VM {}/{vm}", self.namespace),
            None => write!(f, "{}/{}", self.namespace, self.pod),
        }
    }
}

/// One device, or one share of it, that a container has been given.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Allocation {
    #[serde(flatten)]
    pub(crate) pod: PodName,
    pub(crate) container: String,
    /// A device plugin's resource, or a DRA driver.
    pub(crate) provider: String,
    /// In the provider's own form.
    pub(crate) device: String,
}

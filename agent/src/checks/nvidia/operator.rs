//! The names by which NVIDIA's GPU Operator is known.

/// From its chart, and on OpenShift. Users run jobs of their own there too.
pub(crate) const NAMESPACES: [&str; 2] = ["gpu-operator", "nvidia-gpu-operator"];

/// Whether a name is that of the Operator or of one of its operands, or of a pod of theirs.
pub(crate) fn is_component_name(name: &str) -> bool {
    ["nvidia-", "gpu-operator", "gpu-feature-discovery"].iter().any(|start| name.starts_with(start))
        || name.contains("node-feature-discovery")
}

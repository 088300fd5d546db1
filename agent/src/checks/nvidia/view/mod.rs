//! GPUs in the outputs.

mod dcgm;
mod faults;
mod history;
pub(crate) mod labels;
mod readings;
mod tables;

use std::fmt;

use super::{
    GPU_USERS, NVML, SPEC, directives, gpus,
    model::DRA_DRIVER,
    operator,
    settings::{NvidiaSettings, ScriptPolicy},
};
use crate::{
    config::Settings,
    model::{Finding, NodeMetadata, Snapshot, Status, keys::LabelKey},
    view::{
        Collector, DeviceRow, DraDriver, Metrics, NextStep, NodeLabels, Plot, StepInputs, Subject, Table,
        Tracker, VendorScript, View,
    },
};

pub(super) struct NvidiaView;

impl View for NvidiaView {
    fn metrics(&self, out: &mut Metrics<'_>, status: &Status, settings: &Settings) -> fmt::Result {
        faults::encode(out, status)?;
        if let Some(gpus) = status.sources.get(NVML).data() {
            readings::encode(out, gpus, status.sections.items(GPU_USERS))?;
        }
        let settings = settings.group::<NvidiaSettings>();
        settings
            .dcgm_counters()
            .map_or(Ok(()), |counters| dcgm::encode(out, status, counters, &settings.dcgm.prefix))
    }

    fn counters_without_suffix(&self, settings: &Settings) -> Vec<String> {
        let settings = settings.group::<NvidiaSettings>();
        settings
            .dcgm_counters()
            .map(|counters| dcgm::counters(counters, &settings.dcgm.prefix))
            .unwrap_or_default()
    }

    fn label_keys(&self) -> &'static [LabelKey] {
        labels::KEYS
    }

    /// The GPU Operator's label is there before any agent has run.
    fn accelerator_labels(&self) -> &'static [&'static str] {
        &[labels::PRESENT, "nvidia.com/gpu.present"]
    }

    fn labels(&self, labels: &mut NodeLabels<'_>, sources: &Snapshot) {
        labels::set(labels, sources);
    }

    fn dra_driver(&self) -> Option<DraDriver> {
        Some(DraDriver { name: DRA_DRIVER, plugin_prefix: "nvidia.com/" })
    }

    fn node_mistakes(&self, node: &NodeMetadata) -> Vec<String> {
        directives::expected_gpus(node).err().into_iter().collect()
    }

    fn alarms(&self, status: &Status) -> Vec<String> {
        let silent = gpus(&status.sources).iter().filter(|gpu| gpu.error.is_some());
        silent.map(|gpu| format!("GPU {} DOES NOT ANSWER", gpu.index)).collect()
    }

    fn accelerator_name(&self) -> Option<&'static str> {
        Some("NVIDIA GPU")
    }

    fn devices(&self, status: &Status) -> Vec<DeviceRow> {
        gpus(&status.sources).iter().map(|gpu| tables::row(gpu, status)).collect()
    }

    fn gaps(&self, sources: &Snapshot) -> Vec<(&'static str, String)> {
        let mut gaps = Vec::new();
        for gpu in gpus(sources) {
            if let Some(error) = &gpu.error {
                gaps.push((NVML.name, format!("GPU {} does not answer: {error}", gpu.index)));
            }
            for (field, error) in &gpu.field_errors {
                gaps.push((NVML.name, format!("GPU {} has no {field}: {error}", gpu.index)));
            }
        }
        gaps
    }

    fn appendices(&self, status: &Status) -> Vec<Table> {
        vec![tables::identities(status)]
    }

    fn first_steps(&self, status: &Status, inputs: &StepInputs<'_>) -> Vec<NextStep> {
        if !inputs.lacks_script || !status.real_faults().any(|fault| fault.check == SPEC.id) {
            return Vec::new();
        }
        // The agent's pod has nowhere to put a file.
        let command = match inputs.node {
            Some(node) => format!("plimsoll gather --node {node} --nvidia-script all"),
            None => "plimsoll report --nvidia-script=safe --file report.tar.gz".to_owned(),
        };
        vec![NextStep { what: "Save the driver's dump".to_owned(), command: Some(command) }]
    }

    fn reset_command(&self, fault: &Finding) -> Option<String> {
        fault.component.address.map(|address| format!("nvidia-smi --gpu-reset -i {address}"))
    }

    fn part_name(&self, fault: &Finding) -> String {
        fault.component.address.map_or("the GPU".to_owned(), |address| format!("the GPU at {address}"))
    }

    fn reading_files(&self) -> &'static [(&'static str, &'static str)] {
        &[(NVML.name, "gpu.json")]
    }

    #[cfg(target_os = "linux")]
    fn collectors(&self, subject: &Subject) -> Vec<Collector> {
        super::collect::all(subject)
    }

    fn wants_logs_of(&self, namespace: &str, pod: &str) -> bool {
        operator::NAMESPACES.contains(&namespace) && operator::is_component_name(pod)
    }

    fn vendor_script(&self, settings: &Settings) -> Option<VendorScript> {
        let script = settings.group::<NvidiaSettings>().reports.nvidia_script.clone();
        Some(VendorScript {
            refusal: (script.run == ScriptPolicy::Never).then_some("reports.nvidiaScript.run is never"),
            timeout: script.timeout,
            trigger: (script.run == ScriptPolicy::OnFault).then_some(SPEC.id),
        })
    }

    fn tracker(&self) -> Option<Box<dyn Tracker>> {
        Some(Box::<history::GpuTracker>::default())
    }

    fn plots(&self) -> Vec<Plot> {
        history::plots()
    }
}

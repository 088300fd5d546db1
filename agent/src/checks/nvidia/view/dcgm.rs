//! dcgm-exporter's default series, with its names, units and labels.

use std::fmt;

use super::readings::Labels;
use crate::{
    checks::nvidia::{
        GPU_USERS, NVML, SPEC, gpus,
        model::{Activity, Gpu, GpuMemory, GpuReadings, MigInstance},
    },
    model::Status,
    view::{Family, Metrics, optional},
};

/// A whole GPU, or under MIG one GPU instance.
struct Entity<'a> {
    labels: Labels,
    gpu: &'a GpuReadings,
    memory: &'a GpuMemory,
    activity: &'a Activity,
}

fn megahertz(entity: &Entity<'_>, clock: &str) -> Option<f64> {
    Some(*entity.gpu.clock_hertz.get(clock)? as f64 / 1e6)
}

fn percent(ratio: Option<f64>) -> Option<f64> {
    Some((ratio? * 100.0).round())
}

fn mebibytes(bytes: Option<u64>) -> Option<f64> {
    Some((bytes? >> 20) as f64)
}

fn rows(entity: &Entity<'_>, kind: &str) -> Option<f64> {
    Some(*entity.gpu.remapped_rows.get(kind)? as f64)
}

/// Whether it is a counter, its name, its help and its value.
type Row = (bool, &'static str, &'static str, fn(&Entity<'_>) -> Option<f64>);

#[rustfmt::skip]
const FAMILIES: &[Row] = &[
    (false, "DCGM_FI_DEV_SM_CLOCK", "SM clock in MHz.", |e| megahertz(e, "sm")),
    (false, "DCGM_FI_DEV_MEM_CLOCK", "Memory clock in MHz.", |e| megahertz(e, "memory")),
    (false, "DCGM_FI_DEV_MEMORY_TEMP", "Degrees Celsius of the memory.", |e| e.gpu.memory_temperature_celsius),
    (false, "DCGM_FI_DEV_GPU_TEMP", "Degrees Celsius of the die.", |e| e.gpu.temperature_celsius),
    (false, "DCGM_FI_DEV_POWER_USAGE", "Watts drawn.", |e| e.gpu.power_watts),
    (true, "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", "Millijoules used.", |e| Some((e.gpu.energy_joules? * 1e3).round())),
    (true, "DCGM_FI_DEV_PCIE_REPLAY_COUNTER", "PCIe packets that were sent again.", |e| Some(e.gpu.pcie.replays? as f64)),
    (false, "DCGM_FI_DEV_GPU_UTIL", "Percent of time with a kernel running.", |e| percent(e.gpu.utilization_ratio)),
    (false, "DCGM_FI_DEV_MEM_COPY_UTIL", "Percent of time with memory being read or written.", |e| percent(e.gpu.memory_utilization_ratio)),
    (false, "DCGM_FI_DEV_ENC_UTIL", "Percent use of the video encoders.", |e| percent(e.gpu.encoder_utilization_ratio)),
    (false, "DCGM_FI_DEV_DEC_UTIL", "Percent use of the video decoders.", |e| percent(e.gpu.decoder_utilization_ratio)),
    (false, "DCGM_FI_DEV_FB_FREE", "MiB of memory that are free.", |e| mebibytes(e.memory.memory_free_bytes)),
    (false, "DCGM_FI_DEV_FB_USED", "MiB of memory that are allocated.", |e| mebibytes(e.memory.memory_used_bytes)),
    (false, "DCGM_FI_DEV_FB_RESERVED", "MiB of memory that the driver keeps.", |e| mebibytes(e.memory.memory_reserved_bytes)),
    (true, "DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL", "Thousands of KiB a second over all NVLinks; a rate, despite its type.", |e| Some((e.gpu.nvlink.bytes_per_second? / 1_024_000.0).floor())),
    (false, "DCGM_FI_DEV_VGPU_LICENSE_STATUS", "1 if a vGPU licence is held.", |e| e.gpu.vgpu_licensed.map(f64::from)),
    (true, "DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS", "Rows remapped after uncorrectable errors.", |e| rows(e, "uncorrectable")),
    (true, "DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS", "Rows remapped after correctable errors.", |e| rows(e, "correctable")),
    (false, "DCGM_FI_DEV_ROW_REMAP_FAILURE", "1 if a row could not be remapped.", |e| e.gpu.row_remap_failed.map(f64::from)),
    (false, "DCGM_FI_PROF_GR_ENGINE_ACTIVE", "Activity of the graphics engine, from 0 to 1.", |e| e.activity.ratios.get("graphics").copied()),
    (false, "DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", "Activity of the tensor cores, from 0 to 1.", |e| e.activity.ratios.get("tensor").copied()),
    (false, "DCGM_FI_PROF_DRAM_ACTIVE", "Activity of the memory interface, from 0 to 1.", |e| e.activity.ratios.get("dram").copied()),
    (false, "DCGM_FI_PROF_PCIE_TX_BYTES", "Bytes a second sent over PCIe.", |e| e.activity.pcie_bytes_per_second.get("transmit").copied()),
    (false, "DCGM_FI_PROF_PCIE_RX_BYTES", "Bytes a second received over PCIe.", |e| e.activity.pcie_bytes_per_second.get("receive").copied()),
];

fn entity<'a>(status: &Status, gpu: &'a Gpu, instance: Option<&'a MigInstance>) -> Entity<'a> {
    let (identity, readings) = (&gpu.identity, &gpu.readings);
    let driver = status.sources.get(NVML).data().and_then(|nvml| nvml.driver_version.clone());
    let mut labels = vec![
        ("gpu", gpu.index.to_string()),
        ("UUID", optional(&identity.uuid)),
        (
            "pci_bus_id",
            optional(&identity.address.map(|address| format!("{:0>16}", address.to_string().to_uppercase()))),
        ),
        ("device", format!("nvidia{}", identity.minor.unwrap_or(gpu.index))),
        ("modelName", optional(&identity.name)),
    ];
    labels.extend(instance.into_iter().flat_map(|mig| {
        [("GPU_I_PROFILE", optional(&mig.profile)), ("GPU_I_ID", mig.gpu_instance.to_string())]
    }));
    labels.extend([
        ("Hostname", status.node.clone()),
        ("hostname", status.node.clone()),
        ("DCGM_FI_DRIVER_VERSION", optional(&driver)),
    ]);
    // One pod for a shared GPU, as there, or every sum would count that GPU twice.
    let gpu_instance = instance.map(|mig| mig.gpu_instance);
    let user = status
        .sections
        .items(GPU_USERS)
        .iter()
        .find(|user| Some(user.address) == identity.address && user.gpu_instance == gpu_instance);
    labels.extend(user.into_iter().flat_map(|user| {
        [
            ("container", user.container.clone()),
            ("namespace", user.pod.namespace.clone()),
            ("pod", user.pod.pod.clone()),
        ]
    }));
    let (memory, activity) =
        instance.map_or((&readings.memory, &readings.activity), |mig| (&mig.memory, &mig.activity));
    Entity { labels, gpu: readings, memory, activity }
}

pub(super) fn encode(out: &mut Metrics<'_>, status: &Status) -> fmt::Result {
    let mut entities = Vec::new();
    for gpu in gpus(&status.sources) {
        let whole = gpu.readings.mig.is_empty().then_some(None);
        let instances = gpu.readings.gpu_instances().map(Some).chain(whole);
        entities.extend(instances.map(|instance| (gpu, entity(status, gpu, instance))));
    }
    for (_, name, help, value) in FAMILIES {
        let series =
            entities.iter().filter_map(|(_, entity)| Some((entity.labels.as_slice(), value(entity)?)));
        Family(name, help).gauges(out, series)?;
    }
    // A fault's Xid comes first. Unlike there, the code goes when its finding does.
    let xids = entities.iter().map(|(gpu, entity)| {
        let of_gpu = || {
            status.findings.iter().filter(|finding| {
                finding.check == SPEC.id
                    && finding.component.address == gpu.identity.address
                    && finding.error_code.is_some()
            })
        };
        let xid = of_gpu()
            .find(|finding| finding.action.is_fault())
            .or(of_gpu().next_back())
            .and_then(|finding| finding.error_code.as_ref());
        let (code, meaning) = xid.map_or((0, "No Error"), |xid| (xid.code, &xid.meaning));
        ((entity.labels.as_slice(), [("err_code", code.to_string()), ("err_msg", meaning.to_owned())]), code)
    });
    Family("DCGM_FI_DEV_XID_ERRORS", "The last Xid that still matters, or 0.").gauges(out, xids)
}

/// The encoder would add `_total` to a counter's name, so these are written as gauges.
pub(super) fn counters() -> Vec<&'static str> {
    FAMILIES.iter().filter(|(is_counter, ..)| *is_counter).map(|&(_, name, ..)| name).collect()
}

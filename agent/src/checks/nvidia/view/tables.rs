//! GPUs in the tables of `check` and of a report.

use std::collections::BTreeSet;

use crate::{
    checks::nvidia::{GPU_USERS, NVML, gpus, model::Gpu},
    model::Status,
    view::{
        DeviceRow, Table,
        table::{NOT_ANSWERING, or_nothing},
    },
};

pub(super) fn row(gpu: &Gpu, status: &Status) -> DeviceRow {
    let gibibytes = |bytes: u64| bytes as f64 / f64::from(1 << 30);
    let readings = &gpu.readings;
    let memory = readings.memory.memory_used_bytes.zip(readings.memory.memory_total_bytes);
    let users =
        status.sections.items(GPU_USERS).iter().filter(|user| Some(user.address) == gpu.identity.address);
    let pods: BTreeSet<String> = users.map(|user| user.pod.to_string()).collect();
    let facts = [
        gpu.error.as_ref().map(|_| NOT_ANSWERING.to_owned()),
        readings.utilization_ratio.map(|ratio| format!("{:.0}% busy", ratio * 100.0)),
        memory.map(|(used, total)| format!("{:.1}/{:.1} GiB", gibibytes(used), gibibytes(total))),
        readings.temperature_celsius.map(|celsius| format!("{celsius:.0} C")),
        readings.power_watts.map(|watts| format!("{watts:.0} W")),
        (!readings.mig.is_empty()).then(|| format!("{} MIG instances", readings.mig.len())),
        if pods.len() > 1 { Some(format!("{} pods", pods.len())) } else { pods.first().cloned() },
    ];
    let state = facts.into_iter().flatten().collect::<Vec<_>>().join(", ");
    let model = or_nothing(gpu.identity.name.as_ref());
    DeviceRow { name: format!("gpu {}", gpu.index), address: gpu.identity.address, model, state }
}

/// What a vendor asks for first.
pub(super) fn identities(status: &Status) -> Table {
    let driver = status.sources.get(NVML).data().and_then(|nvml| nvml.driver_version.as_ref());
    let rows = gpus(&status.sources).iter().map(|Gpu { index, identity, .. }| {
        let known =
            [identity.serial.as_ref(), identity.vbios_version.as_ref(), driver, identity.uuid.as_ref()];
        let [serial, vbios, driver, uuid] = known.map(or_nothing);
        [index.to_string(), serial, vbios, driver, uuid]
    });
    Table::new("For the vendor", ["GPU", "SERIAL", "VBIOS", "DRIVER", "UUID"], rows)
}

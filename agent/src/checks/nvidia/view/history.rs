//! GPUs' readings and Xids over the last minutes.

use std::collections::BTreeMap;

use crate::{
    checks::nvidia::{XIDS, gpus},
    model::{KMSG, PciAddress, Quantity, SeriesKey, Status},
    view::{Occurrence, Plot, Tracker},
};

const TEMPERATURE: Quantity = Quantity::new("gpuTemperatureCelsius");
const POWER: Quantity = Quantity::new("gpuPowerWatts");
const UTILIZATION: Quantity = Quantity::new("gpuUtilizationRatio");

pub(super) fn plots() -> Vec<Plot> {
    let plots = [
        ("GPU temperature", TEMPERATURE, " C"),
        ("GPU power", POWER, " W"),
        ("GPU utilisation", UTILIZATION, "%"),
    ];
    plots.map(|(title, quantity, unit)| Plot { legend, ..Plot::new(title, quantity, unit) }).into()
}

fn legend(address: &str, status: &Status) -> String {
    let gpu = gpus(&status.sources)
        .iter()
        .find(|gpu| gpu.identity.address.is_some_and(|at| at.to_string() == address));
    gpu.map_or_else(|| address.to_owned(), |gpu| format!("GPU {}", gpu.index))
}

#[derive(Default)]
pub(super) struct GpuTracker {
    /// By the device, the code, and whether it is a switch's.
    xid_counts: BTreeMap<(PciAddress, u32, bool), u64>,
    has_read_backlog: bool,
}

impl Tracker for GpuTracker {
    fn points(&mut self, status: &Status) -> Vec<(SeriesKey, f32)> {
        let mut points = Vec::new();
        for gpu in gpus(&status.sources) {
            // By address, since NVML's index moves when a GPU is lost.
            let name = gpu.identity.address.map_or_else(|| format!("GPU {}", gpu.index), String::from);
            for (quantity, value) in [
                (TEMPERATURE, gpu.readings.temperature_celsius),
                (POWER, gpu.readings.power_watts),
                (UTILIZATION, gpu.readings.utilization_ratio),
            ] {
                if let Some(value) = value {
                    points.push(((quantity, None, Some(name.clone())), value as f32));
                }
            }
        }
        points
    }

    /// The Xids that were in the kernel's log before the agent started have no known time, and are left out.
    fn events(&mut self, status: &Status) -> Vec<Occurrence> {
        let mut events = Vec::new();
        for xid in status.sections.items(XIDS) {
            let known = self.xid_counts.insert((xid.address, xid.code, xid.of_switch), xid.count);
            let count = xid.count.saturating_sub(known.unwrap_or(0));
            if count > 0 && self.has_read_backlog {
                let text =
                    format!("{} {} at {}", if xid.of_switch { "SXid" } else { "Xid" }, xid.code, xid.address);
                events.push(Occurrence { kind: "xid", text, count });
            }
        }
        self.has_read_backlog = !status.sources.get(KMSG).is_pending();
        events
    }
}

//! What a summary says, as tables of plain text.

use std::collections::BTreeSet;

use crate::model::{
    Collected, Effect, Gpu, Health, Mark, Outcome, PciKind, Snapshot, Stall, State, Status, Verdict,
};

const NOTHING: &str = "-";
const MAX_PODS: usize = 10;
const PROBLEM: &str = "PROBLEM";
const SILENT: &str = "NOT ANSWERING";
const UNREDACTED: &str = "NOT REDACTED";
/// A cell that starts with one of these makes its row stand out.
pub(super) const ALARMS: [&str; 3] = [PROBLEM, SILENT, UNREDACTED];

/// One with neither rows nor a note is not shown.
pub(super) struct Table {
    /// For the page. In text, the header is enough.
    pub(super) title: &'static str,
    pub(super) header: Vec<String>,
    pub(super) rows: Vec<Vec<String>>,
    pub(super) note: Option<String>,
}

impl Table {
    pub(super) fn new<const N: usize>(
        title: &'static str,
        header: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Self {
        let rows = rows.into_iter().map(Vec::from).collect();
        Self { title, header: header.map(str::to_owned).to_vec(), rows, note: None }
    }
}

pub(super) fn findings(status: &Status) -> [Table; 4] {
    [verdicts(status), warnings(status), taints(status), self_limited(status)]
}

pub(super) fn details(status: &Status) -> [Table; 3] {
    [pressure(&status.sources), accelerators(status), unavailable(&status.sources)]
}

pub(super) fn headline(status: &Status) -> String {
    format!("{}: {}{}", status.node, conclusion(status), silent_gpus(&status.sources))
}

fn verdicts(status: &Status) -> Table {
    let rows = status.verdicts.iter().map(|verdict| {
        let state =
            if verdict.state == State::Problem { PROBLEM.to_owned() } else { verdict.state.to_string() };
        let down =
            status.sources.health().into_iter().find(|(_, health)| health.reason() == Some(&verdict.message));
        let why = down
            .map_or_else(|| verdict.message.clone(), |(name, _)| format!("{name} is unavailable; see below"));
        [verdict.check.to_string(), state, why]
    });
    Table::new("Findings", ["CHECK", "VERDICT", "WHY"], rows)
}

fn conclusion(status: &Status) -> String {
    let in_state = |state: State| -> Vec<String> {
        status.verdicts.iter().filter(|verdict| verdict.state == state).map(|v| v.check.to_string()).collect()
    };
    match (in_state(State::Problem), in_state(State::Unknown)) {
        _ if status.verdicts.is_empty() => "every check is switched off".to_owned(),
        (problems, _) if !problems.is_empty() => format!("PROBLEM: {}", problems.join(", ")),
        _ if !status.verdicts.iter().any(Verdict::is_well) => "nothing could be checked".to_owned(),
        (_, unknown) if unknown.is_empty() => "no problem".to_owned(),
        (_, unknown) => format!("no problem found, but could not check {}", unknown.join(", ")),
    }
}

fn silent_gpus(sources: &Snapshot) -> String {
    let silent = sources.gpus().iter().filter(|gpu| gpu.error.is_some());
    silent.map(|gpu| format!("; GPU {} DOES NOT ANSWER", gpu.index)).collect()
}

fn or_nothing(value: Option<impl ToString>) -> String {
    value.map_or_else(|| NOTHING.to_owned(), |value| value.to_string())
}

fn warnings(status: &Status) -> Table {
    Table::new(
        "Warnings",
        ["WARNING", "WHAT"],
        status.warnings().map(|finding| [finding.reason.clone(), finding.message.clone()]),
    )
}

fn taints(status: &Status) -> Table {
    let slot = status.taints.as_ref().and_then(|taints| taints.slot.as_ref());
    let rows = status.node_taints().iter().map(|taint| {
        let budget = match taint.effect {
            _ if taint.softened => {
                Some(format!("{} is wanted, but the node has no slot for it", Effect::Hard))
            }
            Effect::Hard => slot.map(|slot| format!("holds the slot {slot}")),
            Effect::Soft | Effect::None => None,
        };
        [format!("{}:{}", taint.check.taint_key(), taint.effect), or_nothing(budget)]
    });
    Table::new("Taints", ["TAINT", "BUDGET"], rows)
}

fn self_limited(status: &Status) -> Table {
    let pods = status.self_limited.iter().take(MAX_PODS);
    let rows = pods.map(|pod| {
        [pod.name.to_string(), format!("{:.0}% of the time", pod.waiting_ratio * 100.0), pod.limit.clone()]
    });
    let more = Some(status.self_limited.len().saturating_sub(MAX_PODS)).filter(|&more| more > 0);
    Table {
        note: more.map(|more| format!("and {more} more, which the JSON has")),
        ..Table::new("Pods that wait on their own limits", ["SELF-LIMITED POD", "WAITS", "HELD BY"], rows)
    }
}

fn pressure(sources: &Snapshot) -> Table {
    let averages = |line: Option<Stall>| {
        or_nothing(line.map(|line| format!("{:.1}% / {:.1}% / {:.1}%", line.avg10, line.avg60, line.avg300)))
    };
    let resources = sources.pressure.data().into_iter().flat_map(|pressure| &pressure.resources);
    let rows = resources
        .map(|(resource, stalls)| [resource.to_string(), averages(stalls.some), averages(stalls.full)]);
    Table::new("Pressure now", ["PRESSURE", "SOME WAIT (10s / 1m / 5m)", "ALL WAIT (10s / 1m / 5m)"], rows)
}

fn accelerators(status: &Status) -> Table {
    let sources = &status.sources;
    let gpus = sources.gpus();
    let cards = sources.fpga.items();
    let mut rows: Vec<[String; 4]> = Vec::new();
    let described: Vec<_> =
        gpus.iter().map(|gpu| gpu.identity.address).chain(cards.iter().map(|c| c.address)).collect();
    let known: [(PciKind, Vec<_>); 3] = [
        (PciKind::Gpu, gpus.iter().map(|gpu| gpu_row(gpu, status)).collect()),
        (PciKind::NvSwitch, Vec::new()),
        (PciKind::Fpga, cards.iter().map(super::fpga::row).collect()),
    ];
    for (kind, detailed) in known {
        rows.extend(detailed);
        // What only the bus knows of: no driver has it, or not the driver that we ask.
        for device in sources.pci_devices(kind).filter(|device| !described.contains(&Some(device.address))) {
            let ids = || {
                format!("{}:{}", or_nothing(device.vendor_id.as_ref()), or_nothing(device.device_id.as_ref()))
            };
            let driver =
                device.driver.as_ref().map_or("no driver".to_owned(), |driver| format!("driver {driver}"));
            rows.push([
                kind.to_string(),
                device.address.to_string(),
                device.device_name.clone().unwrap_or_else(ids),
                driver,
            ]);
        }
    }
    let note =
        (rows.is_empty() && sources.pci.is_conclusive()).then(|| "No NVIDIA GPU or Intel FPGA.".to_owned());
    Table { note, ..Table::new("Devices", ["DEVICE", "ADDRESS", "MODEL", "STATE"], rows) }
}

fn gpu_row(gpu: &Gpu, status: &Status) -> [String; 4] {
    let gibibytes = |bytes: u64| bytes as f64 / f64::from(1 << 30);
    let readings = &gpu.readings;
    let memory = readings.memory.memory_used_bytes.zip(readings.memory.memory_total_bytes);
    let users = status.gpu_users.iter().filter(|user| Some(user.address) == gpu.identity.address);
    let pods: BTreeSet<String> = users.map(|user| user.pod.to_string()).collect();
    let facts = [
        gpu.error.as_ref().map(|_| SILENT.to_owned()),
        readings.utilization_ratio.map(|ratio| format!("{:.0}% busy", ratio * 100.0)),
        memory.map(|(used, total)| format!("{:.1}/{:.1} GiB", gibibytes(used), gibibytes(total))),
        readings.temperature_celsius.map(|celsius| format!("{celsius:.0} C")),
        readings.power_watts.map(|watts| format!("{watts:.0} W")),
        (!readings.mig.is_empty()).then(|| format!("{} MIG instances", readings.mig.len())),
        if pods.len() > 1 { Some(format!("{} pods", pods.len())) } else { pods.first().cloned() },
    ];
    let state = facts.into_iter().flatten().collect::<Vec<_>>().join(", ");
    [
        format!("gpu {}", gpu.index),
        or_nothing(gpu.identity.address),
        or_nothing(gpu.identity.name.as_ref()),
        state,
    ]
}

fn unavailable(sources: &Snapshot) -> Table {
    // Having no Node or kubelet is no news to someone looking at one machine, nor is what no verdict needs.
    let matters = |(name, health): &(&str, Health<'_>)| {
        let is_idle = matches!(*name, "node" | "schedstat" | "kubelet")
            || (*name == "kmsg" && sources.gpus().is_empty());
        !(is_idle && matches!(health, Health::Absent(_)))
    };
    let down = sources.health().into_iter().filter(matters);
    let down = down.filter_map(|(name, health)| Some((name, health.reason()?.to_owned())));
    Table::new(
        "Sources that are unavailable",
        ["UNAVAILABLE", "WHY"],
        down.chain(sources.gaps()).map(|(name, why)| [name.to_owned(), why]),
    )
}

/// What a vendor asks for first.
pub(super) fn identities(status: &Status) -> Table {
    let driver = status.sources.nvml.data().and_then(|nvml| nvml.driver_version.as_ref());
    let rows = status.sources.gpus().iter().map(|Gpu { index, identity, .. }| {
        let known =
            [identity.serial.as_ref(), identity.vbios_version.as_ref(), driver, identity.uuid.as_ref()];
        let [serial, vbios, driver, uuid] = known.map(or_nothing);
        [index.to_string(), serial, vbios, driver, uuid]
    });
    Table::new("For the vendor", ["GPU", "SERIAL", "VBIOS", "DRIVER", "UUID"], rows)
}

pub(super) fn marks(marks: &[Mark]) -> Table {
    let rows = (1..).zip(marks).map(|(number, Mark { time, text, count, .. }): (u32, _)| {
        let what = if *count > 1 { format!("{text}, {count} times") } else { text.clone() };
        [number.to_string(), time.strftime("%H:%M:%S").to_string(), what]
    });
    Table::new("What happened", ["MARK", "UTC", "WHAT"], rows)
}

/// What a reader would look for in vain, or must know before passing the report on.
pub(super) fn gaps(collectors: &[Collected], is_redacted: bool) -> Table {
    let mut rows = Vec::new();
    for Collected { name, outcome, reason, gaps, files, .. } in collectors {
        let reasons: Vec<&str> = reason.iter().chain(gaps).map(String::as_str).collect();
        if !matches!(outcome, Outcome::Collected | Outcome::Absent) {
            rows.push([name.clone(), outcome.to_string(), reasons.join("\n")]);
        }
        for file in files.iter().filter(|file| is_redacted && !file.redacted) {
            rows.push([name.clone(), UNREDACTED.to_owned(), format!("{} may hold secrets", file.path)]);
        }
    }
    Table::new("About this report", ["COLLECTOR", "OUTCOME", "WHY"], rows)
}

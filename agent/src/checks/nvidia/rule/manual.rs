//! The check's section of `docs/checks.md`. Grades, actions and codes come from the rules themselves.

use std::ops::RangeInclusive;

use super::{
    Symptom,
    degradation::Degradation,
    table::{FATAL_SXIDS, Grade, LINES},
};
use crate::model::{Action, Named};

const ANSWERS: &str = "It answers";
const UNTIL_RESET: &str = "A reset or a reboot";
const UNLESS_EXCUSED: &str = "A reset, a reboot, or a recovery action of none";

/// What was seen, whose word it is, what it may call for instead, and what heals it.
fn of_symptom(symptom: Symptom) -> [&'static str; 4] {
    let (replace, inspect) = ("; Replace after a reboot", "; Inspect after a reboot");
    let (flag, new_gpu) = ("The flag is gone, or a reboot", "The flag is gone, or another GPU");
    match symptom {
        Symptom::Lost => [
            "NVML has lost it. Or it is not served, and reads as all ones for `gpu.missingFor`",
            "NVML, the bus",
            replace,
            ANSWERS,
        ],
        Symptom::Missing => [
            "A GPU of this boot has left the bus, or NVML's list, for `gpu.missingFor`",
            "NVML, the bus",
            replace,
            ANSWERS,
        ],
        Symptom::InitFailed => [
            "The driver has logged that it cannot start the GPU, and still does not serve it",
            "The driver's log",
            "; Inspect for power or a BAR, or after a reboot",
            ANSWERS,
        ],
        Symptom::NotAnswering => [
            "An unexplained error for four times `gpu.missingFor`, while others answer",
            "NVML",
            inspect,
            ANSWERS,
        ],
        Symptom::NoPower => ["Its power cables are not attached", "NVML", "", ANSWERS],
        Symptom::NoInterrupts => ["The driver gets no interrupts from it", "NVML", inspect, ANSWERS],
        Symptom::TooFew => [
            "Fewer than the label `plimsoll/expected-gpus`, or else `gpu.expected`",
            "The bus",
            "",
            "There are enough",
        ],
        Symptom::NeedsReset => ["NVML refuses it until a reset", "NVML", "", ANSWERS],
        Symptom::DriverRequest => [
            "The recovery action is reset or reboot. Drain and reset is soft",
            "NVML, Xid 154",
            "; Reboot if it says so",
            "The request is gone",
        ],
        Symptom::RemapFailed => ["A row could not be remapped", "NVML; DCGM fails it", "", new_gpu],
        Symptom::RemapPending => ["A row waits to be remapped", "NVML", "", flag],
        Symptom::RetirementPending => ["A page waits to be retired", "NVML", "", flag],
        Symptom::RepairPending => ["A memory channel or TPC waits to be repaired", "NVML", "", flag],
        Symptom::SramThreshold => ["Its SRAM errors have passed NVIDIA's threshold", "NVML", "", new_gpu],
        Symptom::Unrepairable => ["Its memory cannot be repaired", "NVML; DCGM fails it", "", new_gpu],
        Symptom::NoLinks => [
            "No link is up for `gpu.missingFor`, beside NVSwitches and linked peers",
            "NVML; DCGM fails it",
            inspect,
            "A link is up, or it needs none",
        ],
        Symptom::FabricNotReady => [
            "GPUs have not registered with the fabric manager for `gpu.fabricDownFor`",
            "NVML",
            "",
            "They have",
        ],
        Symptom::FabricUnhealthy => [
            "A failed registration or route, an access timeout or a wrong configuration, for `gpu.fabricDownFor`",
            "NVML; DCGM fails it",
            "; Inspect for the configuration",
            "It is registered and healthy",
        ],
    }
}

/// What was seen, whose word it is, and what ends it.
fn of_degradation(degradation: Degradation) -> [&'static str; 3] {
    let (state, quiet) = ("It is over", "10 quiet minutes");
    let request = "It is over; 10 minutes after its Xid 154";
    match degradation {
        Degradation::NarrowLink => ["Fewer PCIe lanes than both the GPU and its slot", "The bus", state],
        Degradation::SlowLink => [
            "A lower PCIe generation than possible, at 50% busy or more, for `gpu.slowdownFor`",
            "NVML",
            state,
        ],
        Degradation::Slowdown => {
            ["The hardware has held the clocks down for `gpu.slowdownFor`", "NVML", state]
        }
        Degradation::LinkDown => {
            ["Fewer links are up than before, or than on a peer of the same model", "NVML", state]
        }
        Degradation::FabricDegraded => ["Degraded bandwidth, or routes in recovery", "NVML", state],
        Degradation::ImexDomain => ["The recovery action is for the IMEX domain", "NVML, Xid 154", request],
        Degradation::DrainPeers => {
            ["The recovery action is to drain P2P, which the driver clears itself", "NVML, Xid 154", request]
        }
        Degradation::UnknownRecovery => {
            ["A recovery action that this release does not know", "NVML, Xid 154", request]
        }
        Degradation::ResetRequiredLogged => {
            ["A line with `NV_ERR_RESET_REQUIRED`, which seldom names its GPU", "The driver's log", quiet]
        }
        Degradation::CorrectedErrors => {
            ["Over 600 corrected memory errors in a minute", "NVML; DCGM's limit", quiet]
        }
        Degradation::PcieReplays => ["Over 62 PCIe replays in a minute", "NVML; DCGM's highest limit", quiet],
        Degradation::LinkErrors => ["Over 6,000 NVLink CRC errors in a minute", "NVML; DCGM's limit", quiet],
        Degradation::WornMemory => [
            "63 retired pages, or 512 rows remapped for uncorrectable errors",
            "NVML; DCGM's limits",
            "Another GPU",
        ],
        Degradation::CorruptInforom => ["Its InfoROM is corrupt", "NVML", state],
        Degradation::Stalled => ["A call about it does not return. The check is `unknown`", "NVML", ANSWERS],
    }
}

fn listed<'a>(codes: impl Iterator<Item = &'a RangeInclusive<u32>>) -> String {
    let show = |codes: &RangeInclusive<u32>| match codes.start() == codes.end() {
        true => codes.start().to_string(),
        false => format!("{}–{}", codes.start(), codes.end()),
    };
    codes.map(show).collect::<Vec<_>>().join(", ")
}

fn xids(action: Action, grade: Grade) -> String {
    listed(LINES.iter().filter(|line| (line.action, line.grade) == (action, grade)).map(|line| &line.codes))
}

pub(crate) fn text() -> String {
    let mut page = "[GPU health](gpus.md) explains the rules. Each fault is hard or soft by [its grade](faults.md), and can also be \
        acknowledged.\n\n| Reason | What was seen | Source | Grade | Action | What heals it |\n|---|---|---|---|---|---|\n"
        .to_owned();
    let mut row = |reason: &str, seen: &str, source: &str, grade: &str, action: &str, heals: &str| {
        page += &format!(
            "| `{reason}` | {seen} | {source} | {grade} | {} | {heals} |\n",
            action.replace("Required", "")
        );
    };
    for &symptom in Symptom::ALL {
        let [seen, source, or_else, heals] = of_symptom(symptom);
        let grade = if symptom.can_wait() { "Soft" } else { "Hard" };
        row(symptom.name(), seen, source, grade, &format!("{}{or_else}", symptom.action()), heals);
    }
    let catalogue = "The Xid catalogue";
    for (action, grade, more, source, heals) in [
        (Action::Reboot, Grade::Hard, "; a line that says that it fell off the bus", catalogue, UNTIL_RESET),
        (Action::Reset, Grade::Always, "; 94 or 95 with `RST: Yes`", "DCGM, the driver's log", UNTIL_RESET),
        (
            Action::Reset,
            Grade::Hard,
            "; 144–150 if `Fatal`",
            "The Xid catalogue; from 167, the driver's source",
            UNLESS_EXCUSED,
        ),
        (
            Action::Reset,
            Grade::Soft,
            "; 48 with a pending remap; 94 or 95 with only `D-RST: Yes`",
            catalogue,
            UNLESS_EXCUSED,
        ),
        (
            Action::RestartJob,
            Grade::Hard,
            "; 95 with neither; one that the driver excuses",
            catalogue,
            "10 quiet minutes",
        ),
    ] {
        let shown = match grade {
            _ if !action.is_fault() => "Warning",
            Grade::Soft => "Soft",
            Grade::Hard | Grade::Always => "Hard",
        };
        row("Xid<code>", &(xids(action, grade) + more), source, shown, action.name(), heals);
    }
    let others = "Any other; 74 with only bits 0, 23 or 30 of its first register";
    row("Xid<code>", others, catalogue, "Warning", "none", "10 quiet minutes");
    let fatal = format!("One that says `Fatal` or `Shutting Down`; {}", listed(FATAL_SXIDS.iter()));
    row("SXid<code>", &fatal, "The driver's log and source", "Hard", "Reboot", "A reboot");
    row("SXid<code>", "Any other", "The driver's log", "Warning", "none", "10 quiet minutes");
    for &degradation in Degradation::ALL {
        let [seen, source, heals] = of_degradation(degradation);
        row(degradation.name(), seen, source, "Warning", "none", heals);
    }
    page
}

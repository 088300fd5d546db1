//! The records that faults leave, GPUs that keep failing, and which faults are confined to their GPU.

use super::rig::{ENABLED, Rig, Step, Step::*, check, check_with};
use crate::{
    checks::nvidia::{
        SPEC,
        model::{Recovery, Trouble},
    },
    engine::{Event, StateDocument},
    model::{FaultRecord, NodeMetadata},
};

const DAY: u64 = 24 * 3600;
const SWAP: Step = Listed(|gpus| gpus[0].identity.uuid = Some("GPU-new".to_owned()));
const LOST: Step = Fails(Some(Trouble::Lost));
/// Two faults of the hardware, each ended by a reboot.
const TWICE: &[Step] = &[Read, Xid(79), Reboot, Wait(2), Xid(79), Reboot, Wait(2)];
const REPLACE: &str = "problem: RepeatedFault ReplaceRequired";

fn records(rig: &Rig) -> Vec<FaultRecord> {
    rig.agent.status().records.iter().map(|record| FaultRecord::clone(record)).collect()
}

/// The counter, and each record's reason and ending.
fn history(rig: &Rig) -> String {
    let count = rig.agent.status().fault_counts.iter().find(|it| it.0 == SPEC.id).map_or(0, |it| it.1);
    let spell = |it: FaultRecord| format!(", {} {}", it.reason, it.ending.as_deref().unwrap_or("stands"));
    format!("{count}{}", records(rig).into_iter().map(spell).collect::<String>())
}

fn from_cluster(records: Vec<FaultRecord>) -> Event {
    Event::StoredRecords(records.into_iter().map(Into::into).collect())
}

#[test]
fn each_fault_leaves_one_record_that_says_how_it_ended() {
    check_with(
        history,
        &[Read],
        &[
            ("a warning", &[Xid(31), Read], "0"),
            ("more causes", &[Xid(48), Xid(79), Xid(119), Restart, Read], "1, Xid79 stands"),
            ("a reset", &[Xid(48), ResetGpu, Wait(2)], "1, Xid48 Reset"),
            ("a reboot", &[Xid(79), Reboot, Wait(2), Reboot, Read], "1, Xid79 Rebooted"),
            ("another GPU", &[Xid(79), Reboot, SWAP, Wait(2)], "1, Xid79 Replaced"),
            ("by hand", &[Xid(79), Acknowledge], "1, Xid79 Acknowledged"),
            (
                "switched off",
                &[Xid(79), Set(ENABLED, "false"), Set(ENABLED, "true")],
                "1, Xid79 CheckDisabled",
            ),
            (
                "again at once",
                &[Xid(79), LOST, Reboot, Xid(79), Read],
                "1, Xid79 OutlastedReboot, GPULost stands",
            ),
            ("again later", &[Xid(79), Reboot, Wait(2), Xid(48)], "2, Xid79 Rebooted, Xid48 stands"),
            ("too old", &[Xid(79), Acknowledge, Wait(91 * DAY)], "1"),
        ],
    );
}

#[test]
fn a_record_has_the_part_its_lines_its_pods_and_the_gpus_that_were_out_of_use() {
    let mut rig = Rig::after(&[Read, Kubelet(&[("llm", "GPU-0")]), Xid(79), Idle(60)]);
    let began = rig.agent.time().as_second() - 60;
    rig.agent.apply(Event::NodeMetadata(NodeMetadata { is_fenced: true, ..NodeMetadata::default() }));
    rig.play(&[Idle(60), Read, Label("a", "b"), Idle(600), Reboot, Idle(30), Wait(2)]);
    let record = records(&rig).remove(0);
    assert_eq!((record.uuid.as_deref(), record.serial.as_deref()), (Some("GPU-0"), Some("1650")));
    assert_eq!((&*record.pods[0].pod, &*record.suspect), ("llm", "hardware"));
    assert_eq!(record.kernel_log, ["[ 3600.000000] NVRM: Xid (PCI:0000:1a:00): 79, pid=1, name=app"]);
    let changes: Vec<_> =
        record.out_of_use.iter().map(|it| (it.from.as_second() - began, it.count)).collect();
    // The GPU, the fenced node, the GPU, the node while it was down, and the GPU until it answered.
    assert_eq!(changes[..4], [(0, 1), (60, 2), (120, 1), (120, 2)]);
    assert!((751..=753).contains(&(record.last_seen.as_second() - began)), "{record:?}");
}

#[test]
fn the_oldest_records_that_have_ended_make_room() {
    let mut rig = Rig::after(&[Set("history.repeats", "false"), Read, Unplug(1), Wait(600)]);
    (0..40).for_each(|_| _ = rig.play(&[Idle(1), Xid(48), ResetGpu, Wait(2), Plug(0), Read]));
    let records = records(&rig);
    assert_eq!((records.len(), records[0].is_open()), (FaultRecord::MAX_COUNT, true));
}

#[test]
fn the_third_fault_of_the_hardware_in_seven_days_stands_until_the_gpu_is_changed() {
    check(
        TWICE,
        &[
            ("two", &[], "healed"),
            ("the third", &[Xid(79)], REPLACE),
            ("of another kind", &[Xid(48)], REPLACE),
            ("a reboot", &[Xid(79), Reboot, Wait(2), Restart, Wait(30 * DAY)], REPLACE),
            ("a reset", &[Xid(48), ResetGpu, Wait(2), Announce(Recovery::None), Wait(2)], REPLACE),
            ("a new GPU", &[Xid(79), Reboot, SWAP, Wait(2), Restart, Read], "healed"),
            (
                "the new GPU's first",
                &[Xid(79), Reboot, SWAP, Wait(2), Xid(79)],
                "problem: Xid79 RebootRequired",
            ),
            ("by hand", &[Xid(79), Acknowledge, Read, Reboot, Wait(2)], "healed"),
            ("the fourth", &[Xid(79), Acknowledge, Reboot, Wait(2), Xid(79)], REPLACE),
            ("too late", &[Wait(7 * DAY), Xid(79)], "problem: Xid79 RebootRequired"),
            ("changed before it", &[SWAP, Read, Xid(79)], "problem: Xid79 RebootRequired"),
            ("switched off", &[Set("history.repeats", "false"), Xid(79)], "problem: Xid79 RebootRequired"),
            ("the driver's", &[Xid(119)], "problem: Xid119 ResetRequired, RepeatedFault none"),
        ],
    );
    let rig = Rig::after(&[TWICE, &[Xid(79)]].concat());
    assert!(rig.message().ends_with("it has failed 3 times in 7 days; replace it (serial number 1650)"));
}

#[test]
fn faults_that_follow_closely_or_point_at_the_driver_do_not_condemn_a_gpu() {
    const HANG: [Step; 6] = [Xid(119), LOST, Wait(2), Reboot, Plug(0), Wait(2)];
    let again = |pause| [Xid(48), ResetGpu, Wait(2), Plug(0), Wait(pause)];
    check(
        &[Read],
        &[
            (
                "within an hour",
                &[&again(60)[..], &again(60), &[Xid(48)]].concat(),
                "problem: Xid48 ResetRequired",
            ),
            ("hours apart", &[&again(3600)[..], &again(3600), &[Xid(48)]].concat(), REPLACE),
            (
                "never seen to work",
                &[Xid(79), LOST, Reboot, Xid(79), Read, Reboot, Xid(79), Read, Reboot, Plug(0), Wait(2)],
                REPLACE,
            ),
            ("lost after each hang", &[HANG, HANG, HANG].concat(), "healed"),
            (
                "a third hang",
                &[&HANG[..], &HANG, &[Xid(119)]].concat(),
                "problem: Xid119 ResetRequired, RepeatedFault none",
            ),
        ],
    );
}

#[test]
fn what_only_outlasts_reboots_or_hits_several_gpus_condemns_none() {
    const OTHER: Step = Log("NVRM: Xid (PCI:0000:2a:00): 79, GPU has fallen off the bus.");
    const NO_START: Step = Log("NVRM: GPU 0000:1a:00.0: RmInitAdapter failed! (0x22:0x40:762)");
    const MENDED: [Step; 3] = [Reboot, Plug(0), Wait(2)];
    let thrice = |first: &[Step], boot: &[Step]| [first, boot, boot, boot, &MENDED].concat();
    for steps in [
        thrice(&[Xid(48), Unlist(0)], &[Reboot, NO_START, Wait(600)]),
        thrice(&[Xid(79), LOST], &[Reboot, Wait(600)]),
        thrice(&[], &[Reboot, Wait(2), Xid(79), OTHER]),
    ] {
        let mut rig = Rig::after(&[Read]);
        assert_eq!(rig.play(&steps).outcome(), "healed", "{steps:?}");
        assert!(records(&rig).len() >= 3, "{steps:?}");
    }
}

#[test]
fn a_gpu_that_is_to_be_replaced_is_found_in_another_slot() {
    const TRADE: Step = Listed(|gpus| {
        (gpus[0].identity.uuid, gpus[1].identity.uuid) = (Some("GPU-1".to_owned()), Some("GPU-0".to_owned()));
    });
    let rig = Rig::after(&[TWICE, &[Xid(79), Reboot, TRADE, Wait(2), Wait(2)]].concat());
    assert!(
        rig.outcome() == REPLACE && rig.message().starts_with("GPU 1 at 0000:2a:00.0 (GPU-0)"),
        "{}",
        rig.message()
    );
    assert_eq!(records(&rig).len(), 4);
}

#[test]
fn a_fault_that_could_wait_hits_the_pod_that_has_the_gpu_when_it_no_longer_can() {
    let pending = Readings(|gpu| gpu.row_remap_pending = Some(true));
    let rig = Rig::after(&[
        Read,
        Kubelet(&[("early", "GPU-0")]),
        pending,
        Wait(DAY),
        Kubelet(&[("late", "GPU-0")]),
        Xid(79),
    ]);
    assert!(rig.message().contains("pods hit: ns/late;") && records(&rig)[0].pods[0].pod == "late");
}

#[test]
fn a_gpu_is_known_under_another_nodes_name() {
    for (there, here, outcome) in [
        (&[][..], &[Xid(79)][..], REPLACE),
        (&[], &[], "ok"),
        (&[Xid(79)], &[], REPLACE),
        (&[Xid(79)], &[Read, Acknowledge, Wait(2), Restart, Read], "healed"),
        (&[Xid(79), Acknowledge], &[], "ok"),
        (&[Xid(79), Reboot, SWAP, Wait(2)], &[], REPLACE),
    ] {
        let moved = |it| FaultRecord { node: "other".to_owned(), ..it };
        let mut stored: Vec<_> =
            records(&Rig::after(&[TWICE, there].concat())).into_iter().map(moved).collect();
        stored.iter_mut().for_each(|record| record.boot_id.clone_from(&record.name));
        let mut rig = Rig::after(&[Idle(DAY), Read]);
        rig.agent.apply(from_cluster(stored));
        assert_eq!(rig.play(&[here, &[Read]].concat()).outcome(), outcome, "{there:?}, {here:?}");
    }
}

#[test]
fn the_clusters_records_make_up_for_a_lost_state_file() {
    let stored = records(&Rig::after(&[Read, Xid(48)]));
    for is_cluster_first in [true, false] {
        let mut rig = Rig::after(&[Read, Xid(48), Idle(60), LoseState]);
        rig.play(if is_cluster_first { &[] } else { &[Read] });
        rig.agent.apply(from_cluster(stored.clone()));
        let after = records(rig.play(&[Read]));
        assert!(matches!(&after[..], [one] if one.name == stored[0].name && one.is_open()), "{after:?}");
    }
    let mut rig = Rig::after(&[Reboot]);
    rig.agent.replace_agent(StateDocument::new());
    rig.agent.apply(from_cluster(stored));
    assert_eq!(history(&rig), "0, Xid48 stands");
    assert_eq!(history(rig.play(&[Read])), "0, Xid48 Unknown");
}

#[test]
fn a_machine_that_comes_back_with_a_new_image_was_out_of_use_meanwhile() {
    let machine = |id: &str| {
        Event::NodeMetadata(NodeMetadata { system_uuid: Some(id.to_owned()), ..NodeMetadata::default() })
    };
    for (returning, days, out_of_use) in [("a", 3, 2), ("another", 0, 1)] {
        let mut rig = Rig::after(&[Read, Xid(48)]);
        rig.agent.apply(machine("a"));
        let stored = records(&rig);
        rig.play(&[Idle(3 * DAY), Reboot]);
        rig.agent.replace_agent(StateDocument::new());
        rig.play(&[Read]);
        rig.agent.apply(machine(returning));
        rig.agent.apply(from_cluster(stored));
        let record = records(&rig).remove(0);
        assert!(!record.is_open());
        assert_eq!(record.last_seen.duration_since(record.began).as_hours() / 24, days);
        assert_eq!(record.out_of_use.last().unwrap().count, out_of_use);
    }
}

#[test]
fn a_fault_is_confined_only_if_the_other_gpus_can_be_trusted() {
    let confined =
        |rig: &Rig| rig.verdict().confinement.as_ref().map(|it| (it.parts.len(), it.has_milder_fault));
    const OTHERS_REMAP: Step = Listed(|gpus| gpus[1].readings.row_remap_pending = Some(true));
    check_with(
        confined,
        &[Read],
        &[
            ("memory", &[Xid(48)], Some((1, false))),
            ("a reset on request", &[Asks(Recovery::Reset), Read], Some((1, false))),
            ("beside one that can wait", &[Xid(48), OTHERS_REMAP, Read], Some((1, true))),
            ("only one that can wait", &[OTHERS_REMAP, Read], None),
            ("a reboot on request", &[Xid(48), Asks(Recovery::Reboot), Wait(2)], None),
            ("off the bus", &[Xid(79)], None),
            ("the GSP", &[Xid(48), Xid(119)], None),
            ("a link", &[Xid(74)], None),
            ("beside one that is gone", &[Xid(48), Unplug(1), Wait(600)], None),
        ],
    );
}

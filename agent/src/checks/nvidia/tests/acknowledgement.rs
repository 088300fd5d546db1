//! Ending a fault by hand, and the silence that follows.

use super::rig::{Rig, Step, Step::*, check};
use crate::{checks::nvidia::model::Recovery, model::keys::ACKNOWLEDGE_ANNOTATION};

const REMAP: Step = Readings(|it| it.row_remap_pending = Some(true));

#[test]
fn an_acknowledged_xid_ends_and_the_next_one_is_a_new_fault() {
    let problem = "problem: Xid79 RebootRequired";
    check(
        &[Read, Xid(79)],
        &[
            ("its id", &[Acknowledge], "healed"),
            ("another id", &[Annotate(ACKNOWLEDGE_ANNOTATION, "f-00000000")], problem),
            ("while NVML is off", &[NvmlOff, Read, Acknowledge], "unknown again"),
            ("the next agent rereads the Xid", &[Acknowledge, Restart, Wait(60)], "healed"),
            ("the same Xid again", &[Acknowledge, Wait(1), Xid(79), Wait(1)], problem),
        ],
    );
}

#[test]
fn an_acknowledgement_ends_only_the_fault_with_that_id() {
    let mut rig = Rig::after(&[Read, Xid(48)]);
    let milder = rig.ids().remove(0);
    rig.play(&[Log("NVRM: Xid (PCI:0000:2a:00): 62, x"), Xid(79)]);
    let other_gpu = rig.ids().remove(1);
    rig.agent.see_node(&[], &[(ACKNOWLEDGE_ANNOTATION, &format!("{milder}, {}", other_gpu.to_uppercase()))]);
    assert_eq!(rig.outcome(), "problem: Xid79 RebootRequired");
}

#[test]
fn an_acknowledged_state_is_silent_until_it_ends_or_calls_for_more_or_until_a_reboot() {
    let again = "problem: RowRemapPending ResetRequired";
    check(
        &[REMAP, Read, Acknowledge],
        &[
            ("it lasts", &[Wait(86_400)], "healed"),
            ("a restart", &[Restart, Wait(60)], "healed"),
            ("a gap in the readings", &[NvmlFails, Wait(60), NvmlWorks, Read], "healed"),
            ("it ends and comes back", &[Plug(0), Wait(5), REMAP, Read], again),
            ("a reboot", &[Reboot, Read], again),
            ("on another GPU", &[Listed(|it| it[1].readings.row_remap_pending = Some(true)), Read], again),
            ("another state", &[Asks(Recovery::Reset), Read], "problem: DriverRequest ResetRequired"),
            ("an Xid", &[Xid(48)], "problem: Xid48 ResetRequired"),
        ],
    );
    check(
        &[Asks(Recovery::Reset), Read, Acknowledge],
        &[
            ("it calls for as much", &[Asks(Recovery::DrainAndReset), Wait(5)], "healed"),
            ("it calls for more", &[Asks(Recovery::Reboot), Read], "problem: DriverRequest RebootRequired"),
            (
                "the log withdraws it, and asks again",
                &[Idle(5), Announce(Recovery::None), Announce(Recovery::Reset)],
                "problem: DriverRequest ResetRequired",
            ),
        ],
    );
    check(
        &[Read, Unplug(1), Wait(30), Acknowledge],
        &[
            ("a GPU that was unplugged on purpose", &[Wait(86_400)], "healed"),
            (
                "it comes and goes again",
                &[Plug(1), Read, Unplug(1), Wait(30)],
                "problem: GPUMissing RebootRequired",
            ),
        ],
    );
}

#[test]
fn an_acknowledgement_also_drops_the_xids_that_wait_for_the_driver() {
    check(
        &[Asks(Recovery::None), Read, Xid(79), Xid(119)],
        &[("NVML then hangs", &[Acknowledge, NvmlFails, Wait(5)], "unknown again")],
    );
}

//! When the agent may attach to the driver, and for how long.

use super::rig::{ENABLED, Rig, Step, Step::*, check_with};
use crate::checks::nvidia::nvml::hold::Hold;

const RELEASE: Step = Annotate("plimsoll/release-nvml", "true");

#[test]
fn the_agent_holds_the_driver_briefly_while_a_reset_is_due_and_not_at_all_when_asked() {
    let by_hand = || Hold::Released("the Node has the annotation plimsoll/release-nvml".to_owned());
    let by_operator = Hold::Released("the Node has the label nvidia.com/mig.config.state=pending".to_owned());
    check_with(
        |rig: &Rig| Hold::of(rig.agent.status()),
        &[Read],
        &[
            ("no fault", &[], Hold::Steady),
            ("a warning", &[Xid(31)], Hold::Steady),
            ("a reboot is due", &[Xid(79)], Hold::Steady),
            ("a reset is due", &[Xid(48)], Hold::Brief),
            (
                "and a reboot for another GPU",
                &[Xid(48), Log("NVRM: Xid (PCI:0000:2a:00): 79, x")],
                Hold::Brief,
            ),
            ("the next agent, before any reading", &[Xid(48), Restart], Hold::Brief),
            ("after the reset", &[Xid(48), ResetGpu, Wait(1)], Hold::Steady),
            ("the check is off", &[Xid(48), Set(ENABLED, "false")], Hold::Steady),
            ("the annotation", &[RELEASE], by_hand()),
            ("the annotation, while a reset is due", &[Xid(48), RELEASE], by_hand()),
            ("the annotation is false", &[RELEASE, Annotate("plimsoll/release-nvml", "false")], Hold::Steady),
            ("the Operator", &[Label("nvidia.com/mig.config.state", "pending")], by_operator),
        ],
    );
}

#[test]
fn a_new_agent_waits_for_its_node_and_the_kernel_log_before_it_attaches() {
    check_with(
        |rig: &Rig| Hold::is_decided(rig.agent.status()),
        &[],
        &[
            ("neither", &[], false),
            ("only the Node", &[Label("any", "label")], false),
            ("only the log", &[NodeIsVisible(false), Read], false),
            ("both", &[Read], true),
            ("there is no log to wait for", &[NoKernelLog, Read], true),
            ("the Node forbids attaching, so the log does not matter", &[RELEASE], true),
        ],
    );
}

//! Which pods a finding names.

use super::rig::{Rig, Step, Step::*, check_with};
use crate::{
    checks::nvidia::model::{GpuProcess, MigInstance, Trouble},
    model::PodName,
};

const ONE_EACH: Step = Kubelet(&[("a", "GPU-0"), ("b", "GPU-1")]);

/// The pods of the first finding.
fn pods(rig: &Rig) -> String {
    rig.agent.status().findings[0].pods.iter().map(PodName::to_string).collect::<Vec<_>>().join(" ")
}

fn process(pod: &str, gpu_instance: Option<u32>) -> GpuProcess {
    GpuProcess { pid: 1, gpu_instance, memory_bytes: None, pod: Some(PodName::new("ns", pod)) }
}

fn instance(gpu_instance: u32) -> MigInstance {
    MigInstance { gpu_instance, uuid: Some(format!("MIG-{gpu_instance}")), ..MigInstance::default() }
}

#[test]
fn a_finding_names_the_pods_that_had_its_gpu() {
    let running = Readings(|it| it.processes = vec![process("c", None), process("a", None)]);
    check_with(
        pods,
        &[Read, ONE_EACH],
        &[
            ("a fault from an Xid", &[Xid(79)], "ns/a"),
            ("a job's Xid", &[Xid(31)], "ns/a"),
            ("a state", &[Fails(Some(Trouble::Lost)), Read], "ns/a"),
            ("a narrow link", &[Device(|it| it.link.as_mut().unwrap().lanes = Some(8)), Read], "ns/a"),
            ("the other GPU, after it has gone", &[Unplug(1), Wait(30)], "ns/b"),
            ("those with a process too, each once", &[running, Read, Xid(79)], "ns/a ns/c"),
            ("processes as last read", &[running, Read, Fails(Some(Trouble::Lost)), Read], "ns/a ns/c"),
            ("the kubelet is away", &[KubeletFails, Xid(79)], "ns/a"),
            ("the pod had left", &[Kubelet(&[]), Xid(79)], ""),
            ("the pod leaves afterwards", &[Xid(79), Kubelet(&[]), Restart, Read], "ns/a"),
            ("another comes afterwards", &[Xid(79), Kubelet(&[("next", "GPU-0")])], "ns/a"),
            ("only an earlier agent saw its UUID", &[Restart, NvmlFails, Read, ONE_EACH, Xid(79)], "ns/a"),
        ],
    );
}

#[test]
fn a_jobs_xid_hits_only_its_mig_instance_and_a_fault_hits_all() {
    check_with(
        pods,
        &[
            Readings(|it| it.mig = vec![instance(5), instance(6)]),
            Readings(|it| it.processes = vec![process("c", Some(5)), process("d", Some(6))]),
            Read,
            Kubelet(&[("a", "MIG-5"), ("b", "MIG-6")]),
        ],
        &[
            ("in one instance", &[Log("NVRM: Xid (PCI:0000:1a:00 GPU-I:05 GPU-CI:00): 94, x")], "ns/a ns/c"),
            ("in no instance", &[Xid(94)], "ns/a ns/b ns/c ns/d"),
            (
                "a fault",
                &[Log("NVRM: Xid (PCI:0000:1a:00 GPU-I:05 GPU-CI:00): 95, x")],
                "ns/a ns/b ns/c ns/d",
            ),
        ],
    );
}

#[test]
fn a_fault_with_no_pods_takes_those_that_the_kubelet_names_within_15_seconds() {
    check_with(
        pods,
        &[Read, Xid(79)],
        &[("after 14 s", &[Idle(14), ONE_EACH], "ns/a"), ("after 15 s", &[Idle(15), ONE_EACH], "")],
    );
}

#[test]
fn a_message_names_three_pods_and_a_finding_keeps_16() {
    let twenty = Readings(|it| it.processes = (10..30).map(|pod| process(&pod.to_string(), None)).collect());
    let rig = Rig::after(&[twenty, Read, Xid(79), Xid(31)]);
    assert!(rig.message().ends_with("; pods hit: ns/10, ns/11, ns/12 and 13 more; reboot the node"));
    assert!(rig.warnings().contains("; pods hit: ns/10, ns/11, ns/12 and 17 more; restart the job"));
    assert!(rig.agent.status().findings.iter().all(|finding| finding.pods.len() == 16));
}

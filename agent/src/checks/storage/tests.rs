//! The check from its files and the log to its verdict, on a fake clock.

use std::{fs, os::unix::fs::symlink, path::PathBuf};

use super::{
    DRIVES, FILESYSTEMS, SPEC,
    kernel_log::{Said, parse},
    model::Smart,
    read::{drives, filesystems},
};
use crate::{
    checks::{self, simulator, simulator::Simulator},
    model::{PCI, Reading, State},
    sources::{
        host::{HostPath, fixture},
        pci,
        pod_names::PodNames,
    },
};

const NONE: [&str; 0] = [];
const DEAD: &str = "DriveDead RebootRequired";
const MISSING: &str = "DriveMissing RebootRequired";
const STOPPED: &str = "FilesystemStopped RebootRequired";
const VOLUME_STOPPED: &str = "VolumeStopped none";

/// The root is on `sda1`. The runtime is on a RAID of `nvme0` and `nvme1`, a pod has a volume on `nvme2`, and the
/// kubelet and the logs each have a disk.
const MOUNTS: &str = "\
1 0 8:1 / / rw shared:1 - ext4 /dev/root rw,errors=remount-ro
2 1 9:0 / /raid rw - xfs /dev/md0 rw,attr2
3 1 8:16 / /var/lib/kubelet rw - ext4 /dev/sdb rw
4 1 8:32 / /var/log rw - ext4 /dev/sdc rw
5 3 259:2 / /var/lib/kubelet/pods/0a1b/volumes/kubernetes.io~csi/data/mount rw - ext4 /dev/nvme2n1 rw
6 1 0:50 / /run/containerd/io.containerd.runtime.v2.task/k8s.io/c/rootfs rw - overlay overlay \
rw,lowerdir=/x,upperdir=/raid/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots/7/fs,workdir=/y
7 1 7:0 / /snap/core ro - squashfs /dev/loop0 ro
8 1 0:60 / /home ro - nfs4 files:/home ro
nonsense
";

fn address(drive: u32) -> String {
    format!("0000:1{drive}:00.0")
}

fn read_only(device: &str) -> String {
    format!("EXT4-fs ({device}): Remounting filesystem read-only")
}

const XFS_SHUTDOWN: &str = "XFS (md0): Metadata I/O Error (0x1) detected at xfs_trans_read_buf_map+0x1/0x2 [xfs] (fs/xfs/xfs_trans_buf.c:296).  Shutting down filesystem.";

struct Node {
    agent: Simulator,
    filesystems: filesystems::Scanner,
    smart: Option<Smart>,
    host: HostPath,
    dir: tempfile::TempDir,
}

impl Node {
    /// Its agent has read nothing.
    fn new() -> Self {
        let (dir, host) = fixture::host(&[
            ("proc/1/mountinfo", MOUNTS),
            ("raid/containerd/io.containerd.snapshotter.v1.overlayfs/metadata.db", ""),
            ("var/lib/kubelet/pods/0a1b/etc-hosts", ""),
            ("var/log/pods/train_llm-0_0a1b/main/0.log", ""),
            ("sys/block/sda/sda1/partition", "1"),
            ("sys/block/sdb/dev", ""),
            ("sys/block/sdc/dev", ""),
            ("sys/block/nvme0n1/dev", ""),
            ("sys/block/nvme1n1/dev", ""),
            ("sys/block/nvme2n1/dev", ""),
            ("sys/block/md0/slaves/nvme0n1", "-> ../../nvme0n1"),
            ("sys/block/md0/slaves/nvme1n1", "-> ../../nvme1n1"),
            ("sys/dev/block/8:1", "-> ../../block/sda/sda1"),
            ("sys/dev/block/8:16", "-> ../../block/sdb"),
            ("sys/dev/block/8:32", "-> ../../block/sdc"),
            ("sys/dev/block/9:0", "-> ../../block/md0"),
            ("sys/dev/block/259:2", "-> ../../block/nvme2n1"),
        ]);
        let (agent, filesystems) = (Simulator::start(&[]), filesystems::Scanner::default());
        let node = Self { agent, filesystems, smart: Some(Smart::default()), host, dir };
        (0..3).for_each(|drive| node.plug(drive, "SAMSUNG MZWLJ3T8"));
        node
    }

    fn running() -> Self {
        let mut node = Self::new();
        assert_eq!(node.start(), NONE);
        node
    }

    fn start(&mut self) -> Vec<String> {
        self.filesystems = filesystems::Scanner::default();
        self.agent.read_kernel_log();
        self.wait(10)
    }

    fn path(&self, path: &str) -> PathBuf {
        self.dir.path().join(path)
    }

    fn write(&self, path: &str, contents: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), contents).unwrap();
    }

    fn plug(&self, drive: u32, model: &str) {
        let (address, serial, disk) =
            (address(drive), format!("S{drive}  \n"), format!("nvme{drive}c{drive}n1/size"));
        for (file, contents) in [
            ("address", address.as_str()),
            ("model", model),
            ("serial", &serial),
            ("state", "live"),
            (&disk, ""),
        ] {
            self.write(&format!("sys/class/nvme/nvme{drive}/{file}"), contents);
        }
        self.write(&format!("sys/bus/pci/devices/{address}/class"), "0x010802");
    }

    fn unbind(&self, drive: u32) {
        fs::remove_dir_all(self.path(&format!("sys/class/nvme/nvme{drive}"))).unwrap();
    }

    fn bind(&self, drive: u32, driver: &str) {
        let link = self.path(&format!("sys/bus/pci/devices/{}/driver", address(drive)));
        symlink(format!("../../drivers/{driver}"), link).unwrap();
    }

    fn unplug(&self, drive: u32) {
        self.unbind(drive);
        fs::remove_dir_all(self.path(&format!("sys/bus/pci/devices/{}", address(drive)))).unwrap();
    }

    fn mount(&self, before: &str, after: &str) {
        assert!(MOUNTS.contains(before), "{before}");
        self.write("proc/1/mountinfo", &MOUNTS.replace(before, after));
    }

    /// With readings every ten seconds. The first drive has the node's SMART log.
    fn wait(&mut self, seconds: u64) -> Vec<String> {
        for _ in 0..seconds / 10 {
            self.agent.advance(10);
            let settings = simulator::settings(&[]);
            self.agent.read(FILESYSTEMS, self.filesystems.read(&self.host, &settings, &PodNames::default()));
            self.agent.read(PCI, pci::Scanner::default().read(&self.host, &checks::pci_classes()));
            let drives = drives::Scanner::default().read(&self.host).map(|drives| {
                let mut drives = drives.clone();
                drives[0].smart = self.smart;
                drives
            });
            self.agent.read(DRIVES, drives);
        }
        self.agent.findings()
    }

    fn message(&self) -> &str {
        self.agent.status().findings[0].message.split(" [f-").next().unwrap()
    }
}

#[test]
fn each_line_is_known_by_its_form() {
    let lustre = "Lustre: scratch-OST0001-osc-ffff9b2c: Connection";
    for (line, said) in [
        ("nvme nvme3: Removing after probe failure status: -19", Some(Said::DriveDied("nvme3"))),
        ("nvme nvme3: Disabling device after reset failure: -19", Some(Said::DriveDied("nvme3"))),
        (
            "nvme nvme3: I/O tag 7 (1007) opcode 0x2 (I/O Cmd) QID 4 timeout, reset controller",
            Some(Said::DriveTimedOut("nvme3")),
        ),
        ("nvme nvme3: I/O 7 QID 4 timeout, completion polled", None),
        ("nvme nvme3: Shutdown timeout set to 10 seconds", None),
        ("critical medium error, dev sda, sector 8 op 0x0:(READ) flags 0x0", Some(Said::IoError("sda"))),
        (
            "blk_update_request: I/O error, dev sda, sector 8 op 0x1:(WRITE) flags 0x0",
            Some(Said::IoError("sda")),
        ),
        ("critical target error, dev sda, sector 8 op 0x3:(DISCARD) flags 0x0", None),
        (XFS_SHUTDOWN, Some(Said::Stopped("md0"))),
        ("XFS (dm-0): Log I/O Error Detected. Shutting down filesystem", Some(Said::Stopped("dm-0"))),
        ("XFS (dm-0): Filesystem has been shut down due to log error (0x2).", Some(Said::Stopped("dm-0"))),
        ("XFS (dm-0): Mounting V5 Filesystem", Some(Said::Remounted("dm-0"))),
        ("EXT4-fs (sda1): re-mounted. Opts: errors=remount-ro", None),
        (
            "EXT4-fs error (device sda1): ext4_lookup:1: comm x: Shutting down filesystem",
            Some(Said::FilesystemError("sda1")),
        ),
        ("nfs: server files not responding, timed out", Some(Said::ServerSilent("files"))),
        (
            &format!("{lustre} to scratch-OST0001 (at 10.0.0.1@o2ib) was lost; in progress"),
            Some(Said::ServerSilent("scratch")),
        ),
        (&format!("{lustre} restored to 10.0.0.1@o2ib"), Some(Said::ServerAnswers("scratch"))),
        (
            r"CIFS: VFS: \x5c\x5cfiles has not responded in 180 seconds. Reconnecting...",
            Some(Said::ServerSilent("files")),
        ),
    ] {
        assert!(
            said.is_none() || checks::kernel_log_patterns().unwrap().iter().any(|it| it.is_match(line)),
            "{line}"
        );
        assert_eq!(parse(line), said, "{line}");
    }
}

#[test]
fn the_nodes_own_filesystems_are_found_with_their_disks() {
    let node = Node::running();
    let all = node.agent.status().sources.get(FILESYSTEMS).items().iter();
    let found: Vec<String> =
        all.map(|it| format!("{} {:?} {:?} {}", it.device, it.uses, it.disks, it.pods.len())).collect();
    let expected = [
        r#"nvme2n1 [] ["nvme2n1"] 1"#,
        r#"sda1 [Root] ["sda"] 0"#,
        r#"sdb [Kubelet] ["sdb"] 0"#,
        r#"sdc [Logs] ["sdc"] 0"#,
        r#"md0 [Runtime] ["nvme0n1", "nvme1n1"] 0"#,
    ];
    assert_eq!(found, expected);
    assert_eq!(node.agent.verdict(SPEC.id).message, "no fault on 3 drive(s) and 4 filesystem(s)");
}

#[test]
fn a_filesystem_that_the_kernel_stops_is_a_fault_only_if_the_node_runs_on_it() {
    for (line, finding, message) in [
        (
            read_only("sda1"),
            STOPPED,
            "the filesystem on sda1 at / (root): the kernel has shut it down or made it read-only; reboot the node",
        ),
        (read_only("sdb"), STOPPED, "at /var/lib/kubelet (kubelet)"),
        (read_only("sdc"), STOPPED, "at /var/log (logs)"),
        (XFS_SHUTDOWN.to_owned(), STOPPED, "on md0 at /raid (runtime)"),
        (
            read_only("nvme2n1"),
            VOLUME_STOPPED,
            "the volume on nvme2n1: the kernel has shut it down or made it read-only; pods hit: train/llm-0",
        ),
    ] {
        let mut node = Node::running();
        node.agent.log(&line);
        assert!(node.wait(10) == [finding] && node.message().contains(message), "{}", node.message());
        node.agent.restart();
        node.start();
        assert_eq!(node.wait(120), [finding]);
        node.agent.reboot();
        assert_eq!(node.start(), NONE);
    }
}

#[test]
fn the_table_of_mounts_tells_without_the_log_and_a_read_only_root_may_be_by_design() {
    for (before, after, expected) in [
        ("/dev/root rw,", "/dev/root ro,", None),
        ("/var/lib/kubelet rw", "/var/lib/kubelet ro", None),
        ("/dev/nvme2n1 rw", "/dev/nvme2n1 ro", None),
        ("/dev/root rw,", "/dev/root rw,emergency_ro,", Some(STOPPED)),
        ("/dev/sdb rw", "/dev/sdb ro", Some(STOPPED)),
        ("/dev/md0 rw", "/dev/md0 ro", Some(STOPPED)),
        ("/dev/nvme2n1 rw", "/dev/nvme2n1 rw,shutdown", Some(VOLUME_STOPPED)),
    ] {
        let mut node = Node::running();
        node.mount(before, after);
        assert_eq!(node.wait(20), Vec::from_iter(expected), "{after}");
        node.mount("", "");
        assert_eq!(node.wait(10), NONE);
    }
}

#[test]
fn what_was_said_of_an_earlier_mount_does_not_count() {
    let mut node = Node::new();
    node.agent.log(&read_only("sdb"));
    node.agent.log("EXT4-fs (sdb): mounted filesystem with ordered data mode. Quota mode: none.");
    node.agent.log(&read_only("sdz"));
    assert_eq!(node.start(), NONE);

    node.agent.log(&read_only("nvme2n1"));
    node.mount("ext4 /dev/nvme2n1", "tmpfs none");
    assert_eq!(node.wait(10), NONE);
    node.mount("", "");
    assert_eq!(node.wait(10), NONE);
}

#[test]
fn a_stopped_root_outlives_the_state_file_and_the_log_but_not_a_reboot() {
    let mut node = Node::running();
    let saved = node.agent.state();
    node.agent.log(&read_only("sda1"));
    let standing = node.agent.verdict(SPEC.id).clone();
    node.agent.overwrite_kernel_log();
    node.agent.replace_agent_read_only(saved.clone());
    node.agent.adopt(&standing);
    assert_eq!(node.start(), [STOPPED]);
    assert_eq!(node.agent.verdict(SPEC.id).message, standing.message);

    node.agent.reboot();
    node.agent.replace_agent(saved);
    node.agent.adopt(&standing);
    node.start();
    assert_eq!(node.agent.verdict(SPEC.id).state, State::Ok);
}

#[test]
fn a_drive_is_a_fault_if_it_is_dead_or_gone_and_not_if_it_was_handed_over() {
    type Change = fn(&mut Node);
    let changes: [(Change, u64, Option<&str>); 6] = [
        (|node| node.write("sys/class/nvme/nvme2/state", "dead"), 10, Some(DEAD)),
        (|node| node.write("sys/class/nvme/nvme2/state", "resetting"), 310, Some(DEAD)),
        (
            |node| (node.agent.log("nvme nvme2: Removing after probe failure status: -19"), node.unbind(2)).1,
            10,
            Some(DEAD),
        ),
        (|node| node.unplug(2), 40, Some(MISSING)),
        (|node| node.unbind(2), 400, None),
        (|node| node.write("sys/class/nvme/nvme2/state", ""), 400, None),
    ];
    for (change, seconds, expected) in changes {
        let mut node = Node::running();
        change(&mut node);
        assert_eq!(node.wait(seconds - 10), NONE);
        assert_eq!(node.wait(10), Vec::from_iter(expected));
        let part = "the drive nvme2 at 0000:12:00.0 (SAMSUNG MZWLJ3T8): ";
        assert!(
            expected.is_none()
                || (node.message().starts_with(part) && node.message().contains("train/llm-0"))
        );
        node.plug(2, "SAMSUNG MZWLJ3T8");
        assert_eq!(node.wait(10), NONE);
    }
}

#[test]
fn a_drive_that_a_reboot_does_not_bring_back_is_to_be_replaced() {
    let mut node = Node::running();
    node.unplug(2);
    node.wait(40);
    node.agent.reboot();
    assert_eq!(node.start(), [MISSING]);
    assert_eq!(node.wait(30), ["DriveMissing ReplaceRequired"]);
    assert!(node.message().ends_with("replace it (serial number S2)"), "{}", node.message());
    node.plug(7, "KIOXIA");
    assert_eq!(node.wait(60), NONE, "its successor is in another slot");
}

#[test]
fn a_drive_that_keeps_failing_is_known_by_its_serial_number() {
    for (serial, third) in [("S64HNE0T512345", "RepeatedFault ReplaceRequired"), ("nvme_card", DEAD)] {
        let mut node = Node::new();
        let file = |name: &str| format!("sys/class/nvme/nvme2/{name}");
        node.write(&file("serial"), serial);
        node.start();
        let mut findings = Vec::new();
        for _ in 0..3 {
            node.write(&file("state"), "dead");
            findings = node.wait(10);
            node.write(&file("state"), "live");
            node.agent.reboot();
            node.start();
        }
        assert_eq!(findings[0], third);
        assert_eq!(node.wait(10).len(), usize::from(third != DEAD));
        node.write(&file("serial"), "S64HNE0T598765");
        assert_eq!(node.wait(10), NONE);
    }
}

#[test]
fn a_drive_that_is_taken_out_while_the_node_is_off_or_given_to_a_guest_is_no_fault() {
    let mut node = Node::running();
    node.agent.reboot();
    node.unplug(2);
    node.start();
    assert_eq!(node.wait(400), NONE);

    node.write("sys/class/nvme/nvme1/state", "dead");
    assert_eq!(node.wait(10), [DEAD]);
    node.unbind(1);
    node.bind(1, "vfio-pci");
    assert_eq!(node.wait(400), NONE);
}

const FOUND: &str = "nvme nvme5: pci function 0000:12:00.0";
const NOT_READY: &str = "nvme nvme5: Device not ready; aborting initialisation, CSTS=0x0";
const STARTED: &str = "nvme nvme5: 8/0/0 default/read/poll queues";

#[test]
fn a_drive_of_the_last_boot_that_the_driver_cannot_start_is_dead() {
    const NO_POWER: &str =
        "nvme 0000:12:00.0: Unable to change power state from D3cold to D0, device inaccessible";
    let cases: [(&[&str], Option<&str>, Option<&str>); 11] = [
        (&[FOUND, NOT_READY], None, Some(DEAD)),
        (&[FOUND, "nvme nvme5: Removing after probe failure status: -19"], None, Some(DEAD)),
        (&[FOUND, "nvme 0000:12:00.0: probe with driver nvme failed with error -4"], None, Some(DEAD)),
        (&[FOUND, "nvme: probe of 0000:12:00.0 failed with error -4"], None, Some(DEAD)),
        (&[FOUND, NO_POWER], None, Some(DEAD)),
        // It was unbound on purpose, and then its name went to a volume on PCI or over a fabric.
        (&[FOUND], None, None),
        (&[FOUND, "nvme nvme5: pci function 0000:77:00.0", NOT_READY], None, None),
        (&[FOUND, STARTED, NOT_READY], None, None),
        // It started at the second try, a program has it, or a cloud's volume has its address.
        (&[FOUND, NOT_READY, STARTED], None, None),
        (&[FOUND, NOT_READY], Some("uio_pci_generic"), None),
        (&[FOUND, NOT_READY], Some("nvme"), None),
    ];
    for (lines, driver, expected) in cases {
        let mut node = Node::running();
        node.agent.reboot();
        node.unbind(2);
        driver.iter().for_each(|driver| node.bind(2, driver));
        lines.iter().for_each(|line| node.agent.log(line));
        node.start();
        assert_eq!(node.wait(40), Vec::from_iter(expected), "{lines:?}");
        // Its disk's old name says nothing about the pods.
        let part =
            "the drive nvme5 at 0000:12:00.0 (SAMSUNG MZWLJ3T8): its controller does not answer; reboot";
        assert!(expected.is_none() || node.message().starts_with(part), "{}", node.message());
        node.agent.restart();
        node.start();
        assert_eq!(node.wait(400), Vec::from_iter(expected), "{lines:?}");
        node.plug(2, "SAMSUNG MZWLJ3T8");
        assert_eq!(node.wait(10), NONE);
    }
}

#[test]
fn a_drive_that_was_handed_over_is_not_blamed_for_what_gets_its_name() {
    for line in ["Identify Controller failed (-4)", "Disabling device after reset failure: -19"] {
        let mut node = Node::running();
        node.unbind(2);
        node.wait(10);
        if line.starts_with("Disabling") {
            node.agent.log("nvme nvme2: pci function 0000:77:00.0");
        }
        node.agent.log(&format!("nvme nvme2: {line}"));
        assert_eq!(node.wait(400), NONE, "{line}");
    }
}

#[test]
fn a_worn_drive_that_is_unbound_after_a_reboot_is_no_worse() {
    let mut node = Node::new();
    node.smart = Some(Smart { critical_warning: Smart::LOW_SPARE, ..Smart::default() });
    let worn = node.start();
    node.agent.reboot();
    node.start();
    node.smart = Some(Smart::default());
    node.unbind(0);
    assert_eq!(node.wait(400), worn);
    assert!(worn.len() == 1 && node.agent.verdict(SPEC.id).can_wait);
}

#[test]
fn cloud_volumes_and_fabrics_come_and_go() {
    let mut node = Node::running();
    for model in ["Amazon Elastic Block Store", "nvme_card-pd", "MSFT NVMe Accelerator v1.0", "over TCP"] {
        node.plug(5, model);
        if model == "over TCP" {
            node.write("sys/class/nvme/nvme5/address", "traddr=10.0.0.1,trsvcid=4420");
        }
        node.write("sys/class/nvme/nvme5/state", "dead");
        assert_eq!(node.wait(10), NONE, "{model}");
        node.unplug(5);
        assert_eq!(node.wait(60), NONE, "{model}");
    }
}

#[test]
fn a_drive_that_takes_its_filesystem_with_it_is_one_fault() {
    let mut node = Node::running();
    node.agent.advance(3);
    node.agent.log("I/O error, dev nvme1n1, sector 8 op 0x1:(WRITE) flags 0x0");
    node.agent.log(XFS_SHUTDOWN);
    node.unplug(1);
    for _ in 0..3 {
        assert_eq!(node.agent.status().faults().count(), 0);
        node.wait(10);
    }
    assert_eq!(node.wait(10), [MISSING, VOLUME_STOPPED]);
    node.agent.acknowledge_all();
    assert_eq!(node.wait(10)[0], STOPPED, "the filesystem still needs its reboot");
}

#[test]
fn smart_is_graded_by_whether_the_drive_still_works() {
    let replace = Some("CriticalWarning ReplaceRequired");
    for (critical_warning, used_percent, media_errors, expected, can_wait) in [
        (0, 255, 9, None, false),
        (Smart::TEMPERATURE, 1, 0, Some("Temperature none"), false),
        (Smart::READ_ONLY | Smart::LOW_SPARE, 1, 0, replace, false),
        (Smart::UNRELIABLE, 1, 0, replace, false),
        (Smart::UNRELIABLE, 120, 3, replace, false),
        (Smart::UNRELIABLE, 120, 0, replace, true),
        (Smart::LOW_SPARE, 1, 0, replace, true),
        (Smart::BACKUP_FAILED, 1, 0, replace, true),
        (0xe0, 1, 0, None, false),
    ] {
        let mut node = Node::running();
        node.smart = Some(Smart { critical_warning, used_percent, media_errors, ..Smart::default() });
        assert_eq!(node.wait(10), Vec::from_iter(expected), "{critical_warning}");
        assert_eq!(node.agent.verdict(SPEC.id).can_wait, can_wait, "{critical_warning}");
        node.agent.reboot();
        node.smart = None;
        assert_eq!(node.start(), Vec::from_iter(expected.filter(|_| expected == replace)));
        node.smart = Some(Smart::default());
        assert_eq!(node.wait(10), NONE);
    }
}

#[test]
fn a_smart_log_is_read_by_the_specifications_offsets() {
    let mut log = [0; 512];
    log[..6].copy_from_slice(&[4, 0x37, 0x01, 97, 10, 12]);
    log[160..162].copy_from_slice(&[1, 1]);
    let smart = Smart {
        critical_warning: 4,
        temperature_celsius: Some(38),
        spare_percent: 97,
        used_percent: 12,
        media_errors: 257,
    };
    assert_eq!(super::read::smart::parse(&log), Some(smart));
    assert_eq!(super::read::smart::parse(&[0xff; 512]), None);
}

#[test]
fn errors_and_silent_servers_warn_for_an_hour() {
    for (line, expected) in [
        ("nvme nvme1: I/O 7 (Read) QID 4 timeout, aborting", Some("Timeouts none")),
        ("critical medium error, dev nvme1c1n1, sector 8 op 0x0:(READ) flags 0x0", Some("IOErrors none")),
        ("I/O error, dev sda, sector 8 op 0x0:(READ) flags 0x0", Some("IOErrors none")),
        ("I/O error, dev sr0, sector 8 op 0x0:(READ) flags 0x0", None),
        ("EXT4-fs error (device sda1): ext4_lookup:1: inode #2: bad entry", Some("FilesystemErrors none")),
        ("nfs: server files not responding, still trying", Some("ServerNotResponding none")),
    ] {
        let mut node = Node::new();
        node.agent.log(line);
        assert_eq!(node.start(), Vec::from_iter(expected), "{line}");
        assert_eq!(node.agent.verdict(SPEC.id).state, State::Ok);
        node.agent.advance(3600);
        assert_eq!(node.wait(10), NONE);
    }
    let mut node = Node::running();
    node.agent.log("nfs: server files not responding, still trying");
    node.agent.log("nfs: server files OK");
    assert_eq!(node.wait(0), NONE);
}

#[test]
fn a_machine_with_neither_has_no_device_and_a_source_that_hangs_ends_nothing() {
    let mut agent = Simulator::start(&[]);
    agent.read(DRIVES, Reading::absent("none"));
    agent.read(FILESYSTEMS, Reading::up(Vec::new()));
    assert_eq!(agent.verdict(SPEC.id).reason, "NoDevice");

    let mut node = Node::running();
    node.agent.log(&read_only("sda1"));
    node.agent.read(FILESYSTEMS, Reading::failed("it hangs"));
    for _ in 0..2 {
        node.agent.read(DRIVES, Reading::failed("it hangs"));
        node.agent.advance(600);
    }
    assert_eq!(node.agent.findings(), [STOPPED]);
}

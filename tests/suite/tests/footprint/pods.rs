//! Pods as the kernel sees them: real cgroups, laid out as the kubelet does, each with a process.

use std::{
    fs,
    io::{self, Read, Write},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use plimsoll_suite::*;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

const HIERARCHIES: [&str; 5] = ["unified", "cpu", "cpuset", "memory", "blkio"];

/// A pod's process. It wakes twice a second and does next to nothing. It spins for as many
/// seconds as each byte of its input says. It ends with that input.
pub fn work() {
    let (mut input, mut seconds) = (io::stdin(), [0]);
    loop {
        let half_a_second = Timespec { tv_sec: 0, tv_nsec: 500_000_000 };
        if poll(&mut [PollFd::new(&input, PollFlags::IN)], Some(&half_a_second)) == Ok(1) {
            let Ok(1) = input.read(&mut seconds) else { return };
            let end = Instant::now() + Duration::from_secs(seconds[0].into());
            while Instant::now() < end {}
        }
    }
}

pub struct Pods {
    // In the order in which they must go.
    mounts: Vec<Mount>,
    roots: Vec<Cgroup>,
    processes: Vec<Child>,
}

impl Pods {
    /// Each has a sandbox and a container with a memory limit. Every second one has a CPU limit too.
    pub fn start(host: &Host, count: usize) -> Self {
        fs::remove_dir_all(host.path("sys/fs/cgroup")).unwrap();
        let mut pods =
            Self { roots: HIERARCHIES.map(Cgroup::new).into(), mounts: Vec::new(), processes: Vec::new() };
        let classes = "kubepods.slice/kubepods-burstable.slice";
        ["system.slice", "kubepods.slice", classes].iter().for_each(|cgroup| pods.create(cgroup));
        for (name, root) in HIERARCHIES.iter().zip(&pods.roots) {
            pods.mounts.push(Mount::bind(host, &format!("sys/fs/cgroup/{name}"), &root.0));
        }
        for index in 0..count {
            let uid = format!("{index:08x}-1111-2222-3333-444455556666");
            host.write(
                &format!("var/log/pods/gpu-operator_nvidia-worker-7d9c6b5f4-{index:05}_{uid}/app/0.log"),
                "",
            );
            let pod = format!("{classes}/kubepods-burstable-pod{}.slice", uid.replace('-', "_"));
            let [sandbox, container] = [0, 1].map(|id| format!("{pod}/cri-containerd-{id:064}.scope"));
            [&pod, &sandbox, &container].iter().for_each(|cgroup| pods.create(cgroup));
            for cgroup in [&pod, &container] {
                pods.set("memory", cgroup, "memory.limit_in_bytes", 256 << 20);
                if index % 2 == 1 {
                    pods.set("cpu", cgroup, "cpu.cfs_quota_us", 50_000);
                }
            }
            let mut command = Command::new(std::env::current_exe().unwrap());
            let process = command.arg("--pod").stdin(Stdio::piped()).spawn().unwrap();
            HIERARCHIES.iter().for_each(|name| pods.set(name, &container, "cgroup.procs", process.id()));
            pods.processes.push(process);
        }
        pods
    }

    /// Three pods without a limit spin on each CPU.
    pub fn contend(&mut self, seconds: u8) {
        let spinners = 3 * std::thread::available_parallelism().unwrap().get();
        for process in self.processes.iter_mut().step_by(2).take(spinners) {
            spin(process, seconds);
        }
    }

    pub fn throttle_one(&mut self, seconds: u8) {
        spin(&mut self.processes[1], seconds);
    }

    pub fn spin_all(&mut self, seconds: u8) {
        self.processes.iter_mut().for_each(|process| spin(process, seconds));
    }

    fn create(&self, cgroup: &str) {
        self.roots.iter().for_each(|root| root.create(cgroup));
    }

    fn set(&self, hierarchy: &str, cgroup: &str, file: &str, value: u32) {
        let root = &self.roots[HIERARCHIES.iter().position(|&name| name == hierarchy).unwrap()];
        fs::write(root.0.join(cgroup).join(file), value.to_string()).unwrap();
    }
}

fn spin(process: &mut Child, seconds: u8) {
    process.stdin.as_mut().unwrap().write_all(&[seconds]).unwrap();
}

impl Drop for Pods {
    fn drop(&mut self) {
        self.processes.iter_mut().for_each(|process| _ = process.kill());
        self.processes.iter_mut().for_each(|process| _ = process.wait());
    }
}

//! Where the workloads run: as pods in `tests/lab/cluster`, or in cgroups made like a kubelet's in `tests/lab/vm`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Child, Command},
};

use plimsoll_suite::*;

use crate::catalogue::Pod;

pub const GATE: &str = "/run/scenario";
const CGROUPS: &str = "/sys/fs/cgroup";
/// Whatever happens to the runner, no workload outlives this.
const MAX_SECONDS: u32 = 900;

pub enum Stage {
    Cluster { _release: Release, _forward: Background },
    Guest(Agent),
}

/// The workloads of one scenario, waiting at the gate. Dropping this removes them.
#[derive(Default)]
pub struct Cast {
    has_pods: bool,
    processes: Vec<Child>,
    folders: Vec<PathBuf>,
}

fn script(pod: &Pod) -> String {
    format!(
        "touch $GATE/{}; while :; do until [ -e $GATE/go ]; do sleep 0.1; done; {}; done",
        pod.name, pod.script
    )
}

impl Stage {
    pub fn cluster(settings: &Value) -> Self {
        let release = Release::install(&json!({"settings": settings}));
        let pod = release.ready_pod("");
        let forward = Background::start(Command::new("kubectl").args([
            "port-forward",
            "-n",
            "plimsoll",
            &pod,
            "19798:9798",
        ]));
        Self::Cluster { _release: release, _forward: forward }
    }

    pub fn guest(settings: &Value) -> Self {
        Cast::default().make_v2("kubepods.slice/kubepods-burstable.slice");
        fs::write(format!("{CGROUPS}/kubepods.slice/cpu.weight"), "79").unwrap();
        Self::Guest(Agent::spawn(
            Command::new("plimsoll").args(["run", "--support-listen", "127.0.0.1:0"]),
            &settings.to_string(),
        ))
    }

    pub fn status(&self) -> Value {
        match self {
            Self::Cluster { .. } => {
                wait_for("the status", || request("GET", "http://127.0.0.1:19798/v1/status", &[]).ok()).json()
            }
            Self::Guest(agent) => agent.status(),
        }
    }

    pub fn prepare(&self, pods: &[Pod]) -> Cast {
        let _ = fs::remove_dir_all(GATE);
        fs::create_dir_all(GATE).unwrap();
        let mut cast = Cast::default();
        match self {
            Self::Cluster { .. } => {
                cast.has_pods = true;
                apply(
                    &json!({"apiVersion": "v1", "kind": "List", "items": pods.iter().filter(|pod| !pod.is_daemon).map(manifest).collect::<Vec<_>>()}),
                );
                pods.iter().filter(|pod| pod.is_daemon).for_each(|pod| cast.start_daemon(pod));
            }
            Self::Guest(_) => pods.iter().enumerate().for_each(|(index, pod)| cast.start_in_v2(index, pod)),
        }
        for pod in pods {
            wait_until(&format!("{} to start", pod.name), || Path::new(GATE).join(&pod.name).exists());
            if let Some(mib) = pod.limit_read_mib_per_second.filter(|_| cast.has_pods) {
                // Kubernetes has no field for this; runtimes set it from a blockio class.
                let uid = kubectl(&format!("get pod {} -o jsonpath={{.metadata.uid}}", pod.name));
                let containers =
                    fs::read_dir(format!("{CGROUPS}/blkio/kubepods/besteffort/pod{uid}")).unwrap();
                for container in containers.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()) {
                    let limit = format!("{} {}", disk_number(), mib << 20);
                    fs::write(container.join("blkio.throttle.read_bps_device"), limit).unwrap();
                }
            }
        }
        cast
    }
}

/// The whole disk under the kubelet's folder.
fn disk_number() -> String {
    let device = rustix::fs::stat("/var/lib").unwrap().st_dev;
    let sysfs =
        PathBuf::from(format!("/sys/dev/block/{}:{}", rustix::fs::major(device), rustix::fs::minor(device)));
    let whole = if sysfs.join("partition").exists() { sysfs.join("..") } else { sysfs };
    fs::read_to_string(whole.join("dev")).unwrap().trim().to_owned()
}

fn manifest(pod: &Pod) -> Value {
    let mut resources = json!({"requests": {}, "limits": {}});
    for (kind, name, amount, unit) in [
        ("requests", "cpu", pod.request_millicores, "m"),
        ("limits", "cpu", pod.limit_millicores, "m"),
        ("limits", "memory", pod.limit_mib, "Mi"),
    ] {
        if let Some(amount) = amount {
            resources[kind][name] = json!(format!("{amount}{unit}"));
        }
    }
    let fill = format!("dd if=/dev/urandom of=$DATA bs=1M count={} oflag=direct 2>/dev/null", pod.data_mib);
    // To Kubernetes, $$ is an escaped $.
    let script =
        format!("export GATE=/host{GATE} DATA=/data/file; {fill}; {}", script(pod)).replace('$', "$$");
    let mounts = json!([{"name": "host", "mountPath": "/host"}, {"name": "data", "mountPath": "/data"}]);
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": pod.name}, "spec": {
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 1,
        "activeDeadlineSeconds": MAX_SECONDS,
        "automountServiceAccountToken": false,
        "containers": [{"name": "compute", "image": "localhost/busybox:1", "command": ["sh", "-c", script], "resources": resources, "volumeMounts": mounts}],
        "volumes": [{"name": "host", "hostPath": {"path": "/"}}, {"name": "data", "emptyDir": {}}],
    }})
}

impl Cast {
    fn make(&mut self, folder: impl Into<PathBuf>) -> PathBuf {
        let folder = folder.into();
        fs::create_dir_all(&folder).unwrap();
        self.folders.push(folder.clone());
        folder
    }

    /// Makes the cgroups on the way to `path`, each with every controller for its children.
    fn make_v2(&mut self, path: &str) -> PathBuf {
        path.split('/').fold(PathBuf::from(CGROUPS), |parent, name| {
            fs::create_dir_all(parent.join(name)).unwrap();
            fs::write(parent.join(name).join("cgroup.subtree_control"), "+cpu +cpuset +memory +io").unwrap();
            parent.join(name)
        })
    }

    fn start(&mut self, pod: &Pod, cgroups: &[PathBuf], data: &str) {
        let enter: String =
            cgroups.iter().map(|cgroup| format!("echo $$ >{}/cgroup.procs; ", cgroup.display())).collect();
        let mut command = Command::new("sh");
        command.args(["-c", &(enter + &script(pod))]).env("GATE", GATE).env("DATA", data);
        self.processes.push(command.spawn().unwrap());
    }

    fn start_daemon(&mut self, pod: &Pod) {
        let services = ["unified", "cpu"].map(|hierarchy| {
            let slice = self.make(format!("{CGROUPS}/{hierarchy}/system.slice"));
            self.make(slice.join("daemon.service"))
        });
        // Against the pods' weight on a large node, that of system.slice is as small as this.
        fs::write(format!("{CGROUPS}/cpu/system.slice/cpu.shares"), "64").unwrap();
        self.start(pod, &services, "");
    }

    fn start_in_v2(&mut self, index: usize, pod: &Pod) {
        let uid =
            format!("{:08x}-0000-4000-8000-{index:012}", std::time::UNIX_EPOCH.elapsed().unwrap().as_secs());
        self.make(format!("/var/log/pods/default_{}_{uid}", pod.name));
        let slice = self.make_v2(&format!(
            "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{}.slice",
            uid.replace('-', "_")
        ));
        self.folders.push(slice.clone());
        let container = self.make(slice.join(format!("cri-containerd-{index:064}.scope")));
        let device = ["vda", "vdb", "vdc"][index];
        let disk = fs::read_to_string(format!("/sys/block/{device}/dev")).unwrap();
        let settings = [
            ("cpu.weight", Some("1".to_owned())),
            ("cpu.max", pod.limit_millicores.map(|millicores| format!("{} 100000", millicores * 100))),
            ("memory.max", pod.limit_mib.map(|mib| format!("{mib}M"))),
            (
                "io.max",
                pod.limit_read_mib_per_second.map(|mib| format!("{} rbps={}", disk.trim(), mib << 20)),
            ),
        ];
        for (file, value) in settings.into_iter().filter_map(|(file, value)| Some((file, value?))) {
            [&slice, &container].iter().for_each(|cgroup| fs::write(cgroup.join(file), &value).unwrap());
        }
        self.start(pod, &[container], &format!("/dev/{device}"));
    }
}

impl Drop for Cast {
    fn drop(&mut self) {
        let _ = fs::remove_file(format!("{GATE}/go"));
        for process in &mut self.processes {
            let _ = process.kill();
            let _ = process.wait();
        }
        for folder in self.folders.iter().rev() {
            wait_until("a cgroup to empty", || fs::remove_dir(folder).is_ok());
        }
        if self.has_pods {
            kubectl("delete pods --all");
        }
    }
}

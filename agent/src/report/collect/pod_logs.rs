//! The ends of the logs of pods in the chosen namespaces, from `<namespace>_<pod>_<UID>/<container>/<restarts>.log`.

use std::{fs::File, io, path::Path};

use crate::{
    checks,
    config::Settings,
    sources::{container_log, folder::Folder, host::HostPath},
    view::{Halt, Sink, Subject},
};

pub(super) const MEBIBYTES: u64 = 8;
/// The present run of a container, and the one that ended before it.
const RUNS: usize = 2;
/// One more than the archive takes, so that it says that the rest are missing.
const MAX_LOGS: usize = 1025;

struct Log {
    pod: String,
    container: String,
    name: String,
    rotated: Option<String>,
    bytes: u64,
}

/// Whether the logs in a pod's folder are collected. Any namespace may have users' pods too, so by default a pod
/// counts only by its name.
pub(super) fn is_chosen(folder: &str, settings: &Settings) -> bool {
    let Some((namespace, pod)) = folder.split_once('_') else { return false };
    if let Some(chosen) = &settings.reports.logs.namespaces {
        return chosen.iter().any(|name| name == namespace);
    }
    let is_ours = namespace == settings.namespace.as_deref().unwrap_or("plimsoll")
        && pod.starts_with(&format!("{}-", settings.taints.slots));
    is_ours || checks::views().any(|view| view.wants_logs_of(namespace, pod))
}

pub(super) fn tails(subject: &Subject, sink: &mut Sink) -> Result<(), Halt> {
    if let Some(why) = subject.lean_because {
        return Err(Halt::Skipped(why.to_owned()));
    }
    let (host, settings) = (&subject.host, &subject.settings);
    let root = settings.pods.log_dir.display();
    let opened = host.join(&settings.pods.log_dir).and_then(|path| Folder::open(&path));
    let Some(pods) = sink.or_gap(&root, opened)? else { return Ok(()) };

    let mut logs = Vec::new();
    for pod in pods.list()?.into_iter().filter(|pod| is_chosen(pod, settings)) {
        let containers = pods.folder(&pod).and_then(|folder| folder.list());
        for container in sink.or_gap(format!("{root}/{pod}"), containers)?.unwrap_or_default() {
            let path = format!("{root}/{pod}/{container}");
            let Some(folder) =
                sink.or_gap(&path, pods.folder(&pod).and_then(|pod| pod.folder(&container)))?
            else {
                continue;
            };
            let size = |name: &str| Ok::<_, io::Error>(open(host, &folder, name)?.metadata()?.len());
            let names = sink.or_gap(&path, folder.list())?.unwrap_or_default();
            for name in newest(&names) {
                let mut size_of = |name: &str| sink.or_gap(format!("{path}/{name}"), size(name));
                let Some(bytes) = size_of(name)?.filter(|_| logs.len() < MAX_LOGS) else { continue };
                let rotated = last_rotation(&names, name);
                let earlier = rotated.map(size_of).transpose()?.flatten();
                logs.push(Log {
                    pod: pod.clone(),
                    container: container.clone(),
                    name: name.to_owned(),
                    rotated: earlier.and(rotated).map(str::to_owned),
                    bytes: bytes.saturating_add(earlier.unwrap_or(0)),
                });
            }
        }
    }

    // The shortest first, so that the long ones share what they leave.
    logs.sort_by_key(|log| log.bytes);
    let mut room = MEBIBYTES << 20;
    for (left, Log { pod, container, name, rotated, .. }) in (1..=logs.len() as u64).rev().zip(logs) {
        let read = || {
            let folder = pods.folder(&pod)?.folder(&container)?;
            let rotated = rotated.and_then(|name| open(host, &folder, &name).ok());
            let limit = settings.reports.logs.tail.min(room / left);
            container_log::tail(rotated, open(host, &folder, &name)?, limit)
        };
        if let Some(tail) = sink.or_gap(format!("{root}/{pod}/{container}/{name}"), read())? {
            room = room.saturating_sub(tail.bytes.len() as u64);
            sink.text(&format!("logs/{pod}/{container}/{name}"), tail)?;
        }
    }
    Ok(())
}

fn newest(names: &[String]) -> Vec<&str> {
    let restarts = |name: &str| name.strip_suffix(".log")?.parse::<u32>().ok();
    let mut runs: Vec<&str> =
        names.iter().map(String::as_str).filter(|name| restarts(name).is_some()).collect();
    runs.sort_by_key(|name| std::cmp::Reverse(restarts(name)));
    runs.truncate(RUNS);
    runs
}

/// Such as `0.log.20260101-120000`. The kubelet compresses those before it.
fn last_rotation<'a>(names: &'a [String], log: &str) -> Option<&'a str> {
    let is_time = |time: &str| time.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
    names.iter().rfind(|name| name.strip_prefix(&format!("{log}.")).is_some_and(is_time)).map(String::as_str)
}

/// The one link that is followed is cri-dockerd's, to `<Docker's root>/containers/<id>/<id>-json.log`.
fn open(host: &HostPath, folder: &Folder, name: &str) -> io::Result<File> {
    let target = folder.link_target(name);
    let Some((docker_root, id)) = target.as_deref().and_then(docker_log) else { return folder.file(name) };
    Folder::open(&host.join(docker_root)?.join("containers")?)?.folder(id)?.file(&format!("{id}-json.log"))
}

fn docker_log(target: &Path) -> Option<(&Path, &str)> {
    let id = target.file_name()?.to_str()?.strip_suffix("-json.log")?;
    let is_id = id.len() == 64 && id.bytes().all(|digit| digit.is_ascii_hexdigit());
    let is_dockers = target.is_absolute() && is_id && target.parent()?.ends_with(format!("containers/{id}"));
    Some((target.ancestors().nth(3).filter(|_| is_dockers)?, id))
}

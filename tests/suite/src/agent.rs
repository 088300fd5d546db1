//! A running `plimsoll run`.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Child, Command},
    time::{Duration, Instant},
};

use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, prlimit};
use serde_json::Value;
use tempfile::TempDir;

use crate::{Answer, Host, Process, built, host::replace, request, wait_for, wait_until};

/// A command that looks at `host`, with nothing from the environment of the tests.
pub fn plimsoll(subcommand: &str, host: &Host) -> Command {
    let mut command = Command::new(built("plimsoll"));
    command.env_clear().arg(subcommand).arg("--host-root").arg(host.root());
    command.arg("--state-dir").arg(host.path("var/lib/plimsoll"));
    command
}

pub struct Agent {
    child: Child,
    dir: TempDir,
    pub metrics_address: String,
    pub support_address: String,
}

impl Agent {
    /// Settings that make every wait short.
    pub const QUICK: &str = "pods.interval: 1s\ndevices.interval: 100ms\nnvml.interval: 100ms\ncontention: {sustain: 2s, clear: 2s}\n";

    /// Returns once it is ready, on ports of the kernel's choosing.
    pub fn start(host: &Host, settings: &str, flags: &[&str]) -> Self {
        Self::spawn(plimsoll("run", host).args(["--support-listen", "127.0.0.1:0"]).args(flags), settings)
    }

    pub fn spawn(command: &mut Command, settings: &str) -> Self {
        let dir = TempDir::new().unwrap();
        let config = dir.path().join("settings.yaml");
        replace(&config, settings);
        command.args(["--listen", "127.0.0.1:0"]).stderr(File::create(dir.path().join("log")).unwrap());
        if !settings.is_empty() {
            command.arg("--config").arg(config);
        }
        let child = command.spawn().unwrap();
        let mut agent = Self { child, dir, metrics_address: String::new(), support_address: String::new() };
        agent.metrics_address = agent.announced("serving metrics on http://").replace("/metrics", "");
        agent.support_address = agent.announced("serving reports on ");
        wait_until("readiness", || agent.get("/readyz", &[]).status == 200);
        agent
    }

    fn announced(&mut self, before: &str) -> String {
        wait_for(before, || {
            assert_eq!(self.child.try_wait().unwrap(), None, "the agent has ended");
            Some(self.log().split_once(before)?.1.split_once(['\n', '"'])?.0.to_owned())
        })
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.dir.path().join("log")).unwrap()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_until(text, || self.log().contains(text));
    }

    pub fn get(&self, path: &str, headers: &[(&str, &str)]) -> Answer {
        request("GET", &format!("http://{}{path}", self.metrics_address), headers).unwrap()
    }

    pub fn support(&self, method: &str, path: &str, headers: &[(&str, &str)]) -> Answer {
        request(method, &format!("http://{}{path}", self.support_address), headers).unwrap()
    }

    pub fn status(&self) -> Value {
        self.support("GET", "/v1/status", &[]).json()
    }

    pub fn metrics(&self) -> String {
        self.get("/metrics", &[]).text()
    }

    /// The first scrape that has `text`.
    #[track_caller]
    pub fn wait_for_metrics(&self, text: &str) -> String {
        wait_for(text, || Some(self.metrics()).filter(|metrics| metrics.contains(text)))
    }

    /// The source's reading, once it is in `state`.
    #[track_caller]
    pub fn wait_for_source(&self, source: &str, state: &str) -> Value {
        wait_for(&format!("{source} to be {state}"), || {
            Some(self.status()["sources"][source].take()).filter(|reading| reading["state"] == state)
        })
    }

    /// Lets the agent read pressure this many more times, which it does once a second.
    pub fn let_sample(&self, host: &Host, times: u32) {
        for _ in 0..times {
            let mark =
                self.status()["sources"]["load"]["data"]["memory"]["totalBytes"].as_u64().unwrap() / 1024 + 1;
            host.write("proc/meminfo", &format!("MemTotal: {mark} kB\nMemAvailable: 900000 kB\n"));
            wait_until("a sample", || {
                self.status()["sources"]["load"]["data"]["memory"]["totalBytes"] == mark * 1024
            });
        }
    }

    /// Leaves it `spare` descriptors until it has logged each of `complaints`, and for long enough to raise a problem
    /// with the `QUICK` settings.
    pub fn starve(&self, spare: u64, complaints: &[&str]) {
        let (pid, maximum) = (self.process().0, getrlimit(Resource::Nofile).maximum);
        let set = |limit| prlimit(Some(Pid::from_child(&self.child)), Resource::Nofile, limit).unwrap();
        let (mut usual, started) = (None, Instant::now());
        wait_until("the cause to be named", || {
            let first_free =
                (0..).find(|number| !Path::new(&format!("/proc/{pid}/fd/{number}")).is_symlink());
            usual.get_or_insert(set(Rlimit { current: Some(first_free.unwrap() + spare), maximum }));
            started.elapsed() > Duration::from_secs(4)
                && complaints
                    .iter()
                    .all(|complaint| self.log().contains(&format!("{complaint}: Too many open files")))
        });
        set(usual.unwrap());
    }

    pub fn reload(&self, settings: &str) {
        replace(&self.dir.path().join("settings.yaml"), settings);
        self.signal(Signal::HUP);
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// The exit code, unless a signal ended it.
    pub fn exit_code(&mut self) -> Option<i32> {
        wait_for("the agent to end", || self.child.try_wait().unwrap()).code()
    }

    pub fn stop(mut self) {
        self.signal(Signal::TERM);
        assert_eq!(self.exit_code(), Some(0));
    }

    pub fn process(&self) -> Process {
        Process(self.child.id())
    }

    pub fn memory_kib(&self, field: &str) -> u64 {
        self.process().memory_kib(field)
    }

    pub fn threads(&self) -> Vec<String> {
        let tasks = fs::read_dir(format!("/proc/{}/task", self.child.id())).unwrap();
        tasks
            .filter_map(|task| {
                Some(fs::read_to_string(task.ok()?.path().join("comm")).ok()?.trim().to_owned())
            })
            .collect()
    }

    pub fn open_files(&self) -> Vec<PathBuf> {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", self.child.id())).unwrap();
        descriptors.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok()).collect()
    }

    /// The `/proc` folders of its child processes.
    pub fn children(&self) -> Vec<PathBuf> {
        let parent = format!("\nPPid:\t{}\n", self.child.id());
        let processes = fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().path());
        processes
            .filter(|dir| fs::read_to_string(dir.join("status")).is_ok_and(|status| status.contains(&parent)))
            .collect()
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("The agent's log:\n{}", self.log());
        }
    }
}

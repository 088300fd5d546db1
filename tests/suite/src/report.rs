//! Reports, and hosts that have much to put into one.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::Read,
    os::unix::fs::FileExt,
};

use serde_json::Value;

use crate::{Agent, FakeNvml, Host, wait_for};

/// An unpacked report. Opening one checks it against its manifest.
pub struct Report {
    pub folder: String,
    /// A compressed one is unpacked.
    pub files: BTreeMap<String, String>,
}

impl Report {
    pub fn open(archive: &[u8]) -> Self {
        let mut report = Self { folder: String::new(), files: BTreeMap::new() };
        let mut found = BTreeMap::new();
        let mut unpacked = Vec::new();
        flate2::read::GzDecoder::new(archive).read_to_end(&mut unpacked).unwrap();
        for entry in tar::Archive::new(unpacked.as_slice()).entries().unwrap() {
            let (mut entry, mut bytes) = (entry.unwrap(), Vec::new());
            let path = entry.path().unwrap().display().to_string();
            let (folder, name) = path.split_once('/').unwrap();
            assert!(report.folder.is_empty() || report.folder == folder, "a second top folder: {path}");
            report.folder = folder.to_owned();
            entry.read_to_end(&mut bytes).unwrap();
            let digest = ring::digest::digest(&ring::digest::SHA256, &bytes);
            let digest: String = digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
            assert_eq!(
                found.insert(name.to_owned(), (bytes.len().into(), digest.into())),
                None,
                "{path} twice"
            );
            if name.ends_with(".gz") {
                let packed = std::mem::take(&mut bytes);
                flate2::read::GzDecoder::new(packed.as_slice()).read_to_end(&mut bytes).unwrap();
            }
            report.files.insert(name.to_owned(), String::from_utf8_lossy(&bytes).into_owned());
        }
        found.remove("manifest.json");
        let claim = |file: &Value| {
            (file["path"].as_str().unwrap().to_owned(), (file["bytes"].clone(), file["sha256"].clone()))
        };
        assert_eq!(report.listed().iter().map(claim).collect::<BTreeMap<_, (Value, Value)>>(), found);
        report
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.files[name]).unwrap()
    }

    pub fn collectors(&self) -> Vec<Value> {
        serde_json::from_value(self.json("manifest.json")["collectors"].take()).unwrap()
    }

    pub fn collector(&self, name: &str) -> Value {
        self.collectors().into_iter().find(|collector| collector["name"] == name).unwrap()
    }

    /// The manifest's entries for files.
    pub fn listed(&self) -> Vec<Value> {
        self.collectors()
            .iter()
            .flat_map(|collector| collector["files"].as_array().unwrap().clone())
            .collect()
    }

    /// From the page, each as `what: command`.
    pub fn steps(&self) -> Vec<String> {
        let table = self.files["summary.html"].split("<h2>").find(|part| part.starts_with("Next steps"));
        let rows = table.into_iter().flat_map(|table| table.split("<tr><td>").skip(1));
        let step = |row: &str| {
            let cells = row.split_once(". ").unwrap().1.split_once("</td></tr>").unwrap().0;
            cells.trim_end_matches("</td><td>").replace("</td><td>", ": ").replace("&#39;", "'")
        };
        rows.map(step).collect()
    }

    /// The files that have `text` in their name or contents.
    pub fn mentions(&self, text: &str) -> Vec<&str> {
        let has = |(name, contents): &(&String, &String)| name.contains(text) || contents.contains(text);
        self.files.iter().filter(has).map(|(name, _)| name.as_str()).collect()
    }
}

impl Agent {
    #[track_caller]
    pub fn report(&self) -> Report {
        self.download("POST", "/v1/reports")
    }

    #[track_caller]
    pub fn download(&self, method: &str, path: &str) -> Report {
        let answer = self.support(method, path, &[]);
        assert_eq!(answer.status, 200, "{}", answer.text());
        Report::open(&answer.body)
    }

    /// The ids, the oldest first.
    pub fn captures(&self) -> Vec<String> {
        let listed = self.support("GET", "/v1/reports", &[]).json();
        listed["reports"]
            .as_array()
            .unwrap()
            .iter()
            .map(|capture| capture["id"].as_str().unwrap().to_owned())
            .collect()
    }

    pub fn capture(&self, id: &str) -> Report {
        self.download("GET", &format!("/v1/reports/{id}"))
    }

    /// How the first try to store a report went.
    pub fn wait_for_capture(&self) -> Value {
        wait_for("a capture", || self.status()["captures"].get(0).cloned())
    }
}

/// As containerd writes `text`, with a record for each 16 KiB of a line.
pub fn cri_log(text: &str) -> String {
    let mut log = String::new();
    for line in text.lines() {
        let mut records = line.as_bytes().chunks(16 << 10).peekable();
        while let Some(record) = records.next() {
            let tag = if records.peek().is_some() { 'P' } else { 'F' };
            log +=
                &format!("2026-01-01T12:00:00.000000000Z stdout {tag} {}\n", str::from_utf8(record).unwrap());
        }
    }
    log
}

impl Host {
    /// Eight GPUs, and 110 pods in the GPU Operator's namespace.
    pub fn crowded() -> (Self, FakeNvml) {
        let (host, nvml) = Self::accelerated();
        (1..110).for_each(|pod| {
            host.add_pod("gpu-operator", &format!("nvidia-pod-{pod}"), &format!("{pod:08x}"))
        });
        (host, nvml)
    }

    /// Gives a crowded host that much of logs. Each is a hole, and then more text than a report takes of it.
    pub fn fill_logs(&self, bytes: u64) {
        let line = |number: u64| {
            let id = number.wrapping_mul(0x9e37_79b9_7f4a_7c15);
            format!(
                "I0101 main.go:{} request={id:x} token=t{number} status=ok: step finished on device 3\n",
                number % 997
            )
        };
        let text = cri_log(&(0..3000).map(line).collect::<String>());
        for pod in 1..110 {
            let path = self.path(&format!("var/log/pods/gpu-operator_nvidia-pod-{pod}_{pod:08x}/app/0.log"));
            fs::remove_file(&path).unwrap();
            let hole = (bytes / 109).saturating_sub(text.len() as u64);
            File::create(path).unwrap().write_all_at(text.as_bytes(), hole).unwrap();
        }
    }
}

//! Reads a node's report. No name in it is used as a local path, and every read is bounded.

use std::{
    fs::File,
    io::{self, Read},
};

use anyhow::Context;
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::Deserialize;

use crate::model::text::binary_size;

const MAX_UNPACKED_BYTES: u64 = 512 << 20;
const MAX_PATH_LENGTH: u64 = 4096;
const MAX_ENTRY_BYTES: u64 = 16 << 20;
pub(super) const MAX_SCRIPT_OUTPUT_BYTES: u64 = 128 << 20;

#[derive(Deserialize)]
struct ReportManifest {
    collectors: Vec<ManifestCollector>,
}

#[derive(Deserialize)]
pub(super) struct ManifestCollector {
    pub(super) name: String,
    pub(super) outcome: String,
    pub(super) reason: Option<String>,
    files: Vec<ManifestFile>,
}

#[derive(Deserialize)]
struct ManifestFile {
    redacted: bool,
}

#[derive(Default)]
pub(crate) struct ReportContents {
    pub(super) collectors: Vec<ManifestCollector>,
    pub(crate) summary: Option<Vec<u8>>,
    pub(crate) has_script_output: bool,
}

impl ReportContents {
    /// Whether the report's manifest says that every file is redacted.
    pub(super) fn is_redacted(&self) -> bool {
        self.collectors.iter().flat_map(|collector| &collector.files).all(|file| file.redacted)
    }
}

/// Reads a report on another thread, and copies the output of NVIDIA's script, compressed, to
/// `script_output`.
pub(super) async fn inspect(report: File, script_output: Option<File>) -> anyhow::Result<ReportContents> {
    tokio::task::spawn_blocking(move || read(report, MAX_UNPACKED_BYTES, script_output))
        .await?
        .context("the report is incomplete or corrupt")
}

pub(crate) fn read(
    report: impl Read,
    limit: u64,
    script_output: Option<File>,
) -> anyhow::Result<ReportContents> {
    let mut unpacked = GzDecoder::new(report).take(limit + 1);
    let contents = read_tar(&mut unpacked, script_output);
    anyhow::ensure!(unpacked.limit() > 0, "unpacked, it is larger than the limit of {}", binary_size(limit));
    contents
}

fn read_entry(name: &str, mut entry: tar::Entry<'_, impl Read>) -> anyhow::Result<Vec<u8>> {
    anyhow::ensure!(
        entry.size() <= MAX_ENTRY_BYTES,
        "its {name} is larger than the limit of {}",
        binary_size(MAX_ENTRY_BYTES)
    );
    let mut bytes = Vec::new();
    entry.read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn read_tar(tar: impl Read, mut script_output: Option<File>) -> anyhow::Result<ReportContents> {
    let mut archive = tar::Archive::new(tar);
    let mut contents = ReportContents::default();
    let mut long_path = Vec::new();
    // Raw mode, because the tar crate would otherwise read a long path of any size into memory.
    for entry in archive.entries()?.raw(true) {
        let mut entry = entry?;
        if entry.header().entry_type().is_gnu_longname() {
            long_path.clear();
            entry.take(MAX_PATH_LENGTH).read_to_end(&mut long_path)?;
            continue;
        }
        let path = if long_path.is_empty() {
            entry.path_bytes().into_owned()
        } else {
            std::mem::take(&mut long_path)
        };
        let name =
            path.strip_suffix(b"\0").unwrap_or(&path).rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        let is_script_output = name.starts_with(b"nvidia-bug-report.log");
        if name == b"manifest.json" {
            contents.collectors =
                serde_json::from_slice::<ReportManifest>(&read_entry("manifest", entry)?)?.collectors;
        } else if name == b"summary.html" {
            contents.summary = Some(read_entry("summary", entry)?);
        } else if let Some(mut out) = script_output.take_if(|_| is_script_output) {
            anyhow::ensure!(entry.size() <= MAX_SCRIPT_OUTPUT_BYTES, "the script's output is too large");
            if name.ends_with(b".gz") {
                io::copy(&mut entry, &mut out)?;
            } else {
                let mut out = GzEncoder::new(out, Compression::fast());
                io::copy(&mut entry, &mut out).and_then(|_| out.try_finish())?;
            }
            contents.has_script_output = true;
        }
    }
    anyhow::ensure!(!contents.collectors.is_empty(), "it has no manifest");
    Ok(contents)
}

#[test]
fn what_is_too_large_is_refused_by_its_limit() {
    let refusal = |name: &str, size: u64| {
        let mut header = tar::Header::new_gnu();
        header.set_size(size);
        let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        tar.append_data(&mut header, name, &[0; 8192][..]).unwrap();
        let report = tar.into_inner().unwrap().finish().unwrap();
        read(&report[..], 4096, None).err().unwrap().to_string()
    };
    assert_eq!(refusal("r/log", 8192), "unpacked, it is larger than the limit of 4Ki");
    assert_eq!(
        refusal("r/summary.html", MAX_ENTRY_BYTES + 1),
        "its summary is larger than the limit of 16Mi"
    );
    assert_eq!(refusal("r/manifest.json", u64::MAX / 2), "its manifest is larger than the limit of 16Mi");
}

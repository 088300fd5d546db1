//! Copies each capture to the bucket, so that it outlives the node.

use std::{collections::BTreeMap, time::Duration};

use tokio::{
    task::spawn_blocking,
    time::{Instant, timeout},
};
use tracing::info;

use crate::{
    engine::Event,
    model::{Capture, Reading, UPLOAD, Uploads, record::CaptureLink},
    sources::Handle,
    store::{Bucket, CaptureFolder},
};

pub(super) const NO_BUCKET: &str = "upload.bucket is not set, so captures stay on the node";
/// A capture that is stored again, with the vendor's script, makes no new status.
const LOOK_EVERY: Duration = Duration::from_secs(5);
/// In seconds, after each failure. After the last, a capture is tried again only when another has been uploaded, or by
/// the next agent.
const PAUSES: [u64; 7] = [2, 10, 30, 120, 600, 1800, 3600];

struct Failure {
    count: usize,
    at: Instant,
    why: String,
}

impl Failure {
    fn is_due(&self) -> bool {
        PAUSES.get(self.count - 1).is_some_and(|&pause| self.at.elapsed() >= Duration::from_secs(pause))
    }
}

struct Uploader {
    bucket: Bucket,
    folder: CaptureFolder,
    /// A [`Self::line`] for each capture that is in the bucket.
    done: Vec<String>,
    /// By the capture's id.
    failures: BTreeMap<String, Failure>,
}

impl Uploader {
    /// It has the size, since a capture can be stored again with more in it.
    fn line(&self, capture: &Capture) -> String {
        format!("{} {}", self.bucket.url(&capture.id), capture.bytes)
    }

    /// Uploads the newest capture that is due, if any, and returns those that are in the bucket. It blocks.
    fn step(&mut self) -> Vec<CaptureLink> {
        let captures = self.folder.list().unwrap_or_default();
        self.failures.retain(|id, _| captures.iter().any(|it| it.id == *id));
        let is_due = |capture: &&Capture| {
            !self.done.contains(&self.line(capture))
                && self.failures.get(&capture.id).is_none_or(Failure::is_due)
        };
        if let Some(capture) = captures.iter().rfind(is_due) {
            let Capture { id, .. } = capture;
            match self.folder.open(id).map_err(Into::into).and_then(|file| self.bucket.put(id, file)) {
                Ok(()) => {
                    info!("uploaded {}", self.bucket.url(id));
                    self.done.push(self.line(capture));
                    self.done =
                        captures.iter().map(|it| self.line(it)).filter(|it| self.done.contains(it)).collect();
                    let _ = self.folder.note_uploads(&self.done);
                    self.failures.retain(|failed, failure| failed != id && failure.count <= PAUSES.len());
                }
                Err(why) => {
                    let count = self.failures.get(id).map_or(0, |it| it.count) + 1;
                    self.failures
                        .insert(id.clone(), Failure { count, at: Instant::now(), why: why.to_string() });
                }
            }
        }
        let uploaded = captures.into_iter().filter(|it| self.done.contains(&self.line(it)));
        uploaded.map(|Capture { id, .. }| CaptureLink { url: Some(self.bucket.url(&id)), id }).collect()
    }

    fn reading(&self) -> Reading<Uploads> {
        let folder = self.bucket.folder_url();
        match self.failures.values().next_back() {
            Some(Failure { why, .. }) => Reading::failed(format!(
                "cannot upload a capture to {folder}: {why}; check the upload settings and the keys"
            )),
            None => Reading::up(Uploads { folder }),
        }
    }
}

/// Runs until it is dropped, unless an upload panics.
pub(super) async fn keep_uploading(bucket: Bucket, folder: CaptureFolder, agent: Handle) {
    let (listed, mut statuses, mut links) = (folder.clone(), agent.status.clone(), Vec::new());
    let done = spawn_blocking(move || listed.uploads()).await.unwrap_or_default();
    let mut uploader = Uploader { bucket, folder, done, failures: BTreeMap::new() };
    loop {
        let before = agent.status();
        let Ok((uploaded, returned)) = spawn_blocking(move || (uploader.step(), uploader)).await else {
            return;
        };
        uploader = returned;
        agent.record_change(UPLOAD, uploader.reading()).await;
        if uploaded == links {
            let _ = timeout(LOOK_EVERY, statuses.wait_for(|status| status.captures != before.captures)).await;
        } else {
            links = uploaded;
            agent.send(Event::Uploaded(links.clone())).await;
        }
    }
}

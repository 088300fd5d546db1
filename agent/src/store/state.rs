//! The state file: the checks' faults as JSON, in the state directory.

use std::{
    fs,
    fs::File,
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tracing::warn;

use super::{draft::Draft, reserve::Reserve};
use crate::{engine::StateDocument, model::text::printable};

const NAME: &str = "state.json";
const FORMAT_VERSION: u32 = 1;
const MAX_FILE_BYTES: u64 = 4 << 20;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Versioned<T> {
    format_version: u32,
    #[serde(flatten)]
    contents: T,
}

/// Whether the file is closed to this user, as it is to all but the agent's.
pub(crate) fn is_forbidden(directory: &Path) -> bool {
    rustix::fs::access(directory.join(NAME), rustix::fs::Access::READ_OK) == Err(rustix::io::Errno::ACCESS)
}

/// An empty document if there is no file.
pub(crate) fn read(directory: &Path) -> Result<StateDocument, String> {
    let path = directory.join(NAME);
    match fs::metadata(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(StateDocument::default()),
        Ok(found) if !found.is_file() => return Err("it is no regular file".to_owned()),
        _ => {}
    }
    let mut bytes = Vec::new();
    let length = File::open(&path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    if length.map_err(|error| error.to_string())? as u64 > MAX_FILE_BYTES {
        return Err(format!("it is larger than the limit of {MAX_FILE_BYTES} bytes"));
    }
    // An editor may have saved it with a byte-order mark.
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let damaged = |error: serde_json::Error| format!("it is damaged ({})", printable(&error.to_string()));
    let Versioned { format_version, contents } = serde_json::from_str(&text).map_err(damaged)?;
    match format_version {
        FORMAT_VERSION => Ok(contents),
        other => Err(format!("it has format version {other}, and this release knows {FORMAT_VERSION}")),
    }
}

pub(crate) struct StateFile {
    directory: PathBuf,
    reserve: Reserve,
    /// What this agent last saved. As a document it would be thousands of small blocks, all over the heap.
    saved: Option<Vec<u8>>,
}

impl StateFile {
    /// Also returns what the file holds.
    pub(crate) fn open(directory: &Path) -> (Self, StateDocument) {
        let reserve = Reserve(directory.join(format!("{NAME}.reserve")));
        let file = Self { directory: directory.to_owned(), reserve, saved: None };
        let document = read(directory).unwrap_or_else(|why| {
            file.set_aside(&why, |from, to| fs::rename(from, to));
            StateDocument::new()
        });
        (file, document)
    }

    /// Whether a save would work. It leaves the file as it is.
    pub(crate) fn is_writable(&self) -> bool {
        self.reserve.lend_to(|| self.begin_draft()?.file.write_all(b"{}")).is_ok()
    }

    fn begin_draft(&self) -> io::Result<Draft> {
        Draft::begin(&self.directory, &format!("{NAME}.draft"))
    }

    pub(crate) fn directory(&self) -> &Path {
        &self.directory
    }

    /// Keeps a file that is damaged in part under a second name. It stays in place until the next save, so that
    /// a kill before then costs none of its faults.
    pub(crate) fn keep_damaged(&self, why: &str) {
        self.set_aside(why, |from, to| fs::hard_link(from, to));
    }

    /// Gives a file that cannot be used whole another name, so that nothing in it is overwritten.
    fn set_aside(&self, why: &str, name: fn(&Path, &Path) -> io::Result<()>) {
        let path = self.directory.join(NAME);
        let aside = self.directory.join(format!("{NAME}.{}", Timestamp::now().strftime("%Y%m%dT%H%M%S%.fZ")));
        let outcome = match name(&path, &aside) {
            Ok(()) => format!("set it aside as {}", aside.display()),
            Err(error) => format!("cannot set it aside ({error})"),
        };
        warn!(
            "cannot use {}: {why}; {outcome}, and will judge the devices by their present state",
            path.display()
        );
    }

    /// Writes only a state that has changed, except the first time, which shows whether it can be written.
    pub(crate) fn save(&mut self, state: StateDocument) -> io::Result<()> {
        let bytes =
            serde_json::to_vec_pretty(&Versioned { format_version: FORMAT_VERSION, contents: state })?;
        if self.saved.as_ref() == Some(&bytes) {
            self.reserve.keep();
            return Ok(());
        }
        self.saved = None;
        self.reserve.lend_to(|| self.write(&bytes))?;
        self.saved = Some(bytes);
        Ok(())
    }

    fn write(&self, bytes: &[u8]) -> io::Result<()> {
        let mut draft = self.begin_draft()?;
        draft.file.write_all(bytes)?;
        draft.publish(NAME)
    }
}

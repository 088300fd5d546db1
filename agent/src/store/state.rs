//! The state file: the ledger as JSON, in the state directory.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tracing::{info, warn};

use super::{draft::Draft, reserve::Reserve};
use crate::model::{Ledgers, text::printable};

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

/// An empty ledger if there is no file.
pub(crate) fn read(directory: &Path) -> Result<Ledgers, String> {
    let path = directory.join(NAME);
    match fs::metadata(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Ledgers::default()),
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
    match serde_json::from_str::<Versioned<()>>(&text).map_err(damaged)?.format_version {
        FORMAT_VERSION => Ok(serde_json::from_str::<Versioned<Ledgers>>(&text).map_err(damaged)?.contents),
        other => Err(format!("it has format version {other}, and this release knows {FORMAT_VERSION}")),
    }
}

pub(crate) struct StateFile {
    directory: PathBuf,
    reserve: Reserve,
    saved: Ledgers,
    is_failing: bool,
}

impl StateFile {
    /// A file that cannot be used is set aside, so that nothing in it is overwritten.
    pub(crate) fn open(directory: &Path) -> (Self, Ledgers) {
        let path = directory.join(NAME);
        let ledger = read(directory).unwrap_or_else(|why| {
            let aside = directory.join(format!("{NAME}.{}", Timestamp::now().strftime("%Y%m%dT%H%M%S%.fZ")));
            let outcome = match fs::rename(&path, &aside) {
                Ok(()) => format!("set it aside as {}", aside.display()),
                Err(error) => format!("cannot set it aside ({error})"),
            };
            warn!(
                "cannot use {}: {why}; {outcome}, and will judge the devices by their present state",
                path.display()
            );
            Ledgers::default()
        });
        let reserve = Reserve(directory.join(format!("{NAME}.reserve")));
        (Self { directory: directory.to_owned(), reserve, saved: ledger.clone(), is_failing: false }, ledger)
    }

    /// Writes only a ledger that has changed. A failure is said once, and tried again at the next call.
    pub(crate) fn save(&mut self, ledger: Ledgers) {
        if ledger == self.saved {
            return self.reserve.keep();
        }
        let (outcome, directory) = (self.reserve.lend_to(|| self.write(&ledger)), self.directory.display());
        match &outcome {
            Ok(()) if self.is_failing => info!("saved the state in {directory} again"),
            Err(error) if !self.is_failing => {
                warn!(
                    "cannot save the state in {directory}: {error}; a restart would forget faults, so check --state-dir"
                );
            }
            _ => {}
        }
        self.is_failing = outcome.is_err();
        if outcome.is_ok() {
            self.saved = ledger;
        }
    }

    fn write(&self, ledger: &Ledgers) -> io::Result<()> {
        let mut draft = Draft::begin(&self.directory, &format!("{NAME}.draft"))?;
        let versioned = Versioned { format_version: FORMAT_VERSION, contents: ledger };
        draft.file.write_all(&serde_json::to_vec_pretty(&versioned)?)?;
        draft.publish(NAME)
    }
}

//! The output folder. Each file is written atomically with mode 0600, replaces nothing, and has a safe name
//! inside the folder.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    fs::{DirBuilder, File},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Context;
use jiff::Timestamp;
use tempfile::{NamedTempFile, TempDir};

use super::OutputPath;
use crate::{
    archive::{Archive, Redactor, UniquePaths},
    support::Misuse,
};

pub(super) const LOG: &str = "must-gather.log";
pub(super) const INDEX: &str = "index.html";
pub(super) const MANIFEST: &str = "gather.json";
pub(super) const NODES: &str = "nodes";

pub(super) struct OutputFolder {
    root: PathBuf,
    /// With `--archive`: the archive's path, and the temporary folder, which is removed once it is packed.
    packing: Option<(PathBuf, TempDir)>,
    redactor: Arc<Redactor>,
    paths: RefCell<UniquePaths>,
    /// The files written so far, and whether each is redacted.
    files: RefCell<BTreeMap<String, bool>>,
}

fn make_folders(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

impl OutputFolder {
    pub(super) fn create(destination: &OutputPath, redactor: Arc<Redactor>) -> anyhow::Result<Self> {
        let is_there = |path: &Path| path.symlink_metadata().is_ok();
        let (root, packing) = match destination {
            OutputPath::Folder(root) => {
                if let Some(name) =
                    [LOG, INDEX, MANIFEST, NODES].iter().find(|name| is_there(&root.join(name)))
                {
                    return Err(
                        Misuse(format!("{} already has {name}; give another --dir", root.display())).into()
                    );
                }
                let usable = make_folders(root).and_then(|()| tempfile::tempfile_in(root));
                usable.with_context(|| format!("cannot write in {}; give another --dir", root.display()))?;
                (root.clone(), None)
            }
            OutputPath::Archive(file) if is_there(file) => {
                return Err(
                    Misuse(format!("{} is already there; give another --archive", file.display())).into()
                );
            }
            OutputPath::Archive(file) => {
                let beside = || {
                    let file = std::path::absolute(file)?;
                    let parent = file.parent().ok_or(io::ErrorKind::IsADirectory)?;
                    make_folders(parent)?;
                    tempfile::Builder::new()
                        .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
                        .tempdir_in(parent)
                };
                let draft = beside()
                    .with_context(|| format!("cannot write {}; give another --archive", file.display()))?;
                (draft.path().to_owned(), Some((file.clone(), draft)))
            }
        };
        Ok(Self { root, packing, redactor, paths: RefCell::default(), files: RefCell::default() })
    }

    /// Reserves a unique, redacted path for a file or a folder.
    pub(super) fn claim(&self, wanted: &str) -> String {
        let parts: Vec<String> = wanted.split('/').map(|part| self.redactor.text(part)).collect();
        self.paths.borrow_mut().claim(&parts.join("/"))
    }

    /// Creates a temporary file, which is deleted on drop unless it is passed to `keep`.
    pub(super) fn draft(&self) -> anyhow::Result<NamedTempFile> {
        NamedTempFile::new_in(&self.root).with_context(|| format!("cannot write in {}", self.root.display()))
    }

    /// Moves a temporary file into place, and returns its path within the folder.
    pub(super) fn keep(
        &self,
        wanted: &str,
        draft: NamedTempFile,
        is_redacted: bool,
    ) -> anyhow::Result<String> {
        let name = self.claim(wanted);
        let path = self.root.join(&name);
        let kept = make_folders(path.parent().unwrap_or(&self.root))
            .and_then(|()| Ok(draft.persist_noclobber(&path)?));
        kept.with_context(|| format!("cannot write {}", path.display()))?;
        self.files.borrow_mut().insert(name.clone(), is_redacted);
        Ok(name)
    }

    pub(super) fn write(&self, wanted: &str, redacted: &[u8]) -> anyhow::Result<String> {
        let mut draft = self.draft()?;
        draft.write_all(redacted).with_context(|| format!("cannot write {wanted}"))?;
        self.keep(wanted, draft, true)
    }

    pub(super) fn files(&self, are_redacted: bool) -> BTreeSet<String> {
        self.files
            .borrow()
            .iter()
            .filter(|(_, is)| **is == are_redacted)
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// Packs the archive if one was asked for, and returns the path of the result.
    pub(super) fn close(self) -> anyhow::Result<PathBuf> {
        let Some((path, folder)) = self.packing else { return Ok(self.root) };
        let pack = || -> io::Result<()> {
            let draft = NamedTempFile::new_in(&self.root)?;
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let top = name.trim_end_matches(".tar.gz").trim_end_matches(".tgz");
            let mut archive = Archive::new(io::BufWriter::new(draft.as_file()), top, Timestamp::now());
            for name in self.files.borrow().keys() {
                let file = File::open(self.root.join(name))?;
                archive.add(name, file.metadata()?.len(), file)?;
            }
            archive.finish()?;
            Ok(draft.persist_noclobber(&path).map(drop)?)
        };
        let unwritten = |error| {
            anyhow::anyhow!(
                "cannot write {}: {error}; the files are in {}",
                path.display(),
                folder.keep().display()
            )
        };
        pack().map_err(unwritten).map(|()| path.clone())
    }
}

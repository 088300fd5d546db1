//! Where a command's archive is written. A regular file is written atomically, with mode 0600.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::fd::AsFd,
    path::{Path, PathBuf},
};

use tempfile::TempPath;

pub(super) struct Destination {
    /// The path as the user gave it.
    path: PathBuf,
    file: File,
    /// The file being written, and the one that it is to replace.
    draft: Option<(TempPath, PathBuf)>,
    failure: Option<io::Error>,
}

fn unwritable(path: &Path, error: &io::Error) -> anyhow::Error {
    anyhow::anyhow!("cannot write {}: {error}; give another --file", path.display())
}

impl Destination {
    /// `-` is standard output.
    pub(super) fn open(path: &Path) -> anyhow::Result<Self> {
        let open = || -> io::Result<_> {
            if path == Path::new("-") {
                return Ok((io::stdout().as_fd().try_clone_to_owned()?.into(), None));
            }
            // Renaming would replace a device, a pipe or a link, not write to it.
            if fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
                return Ok((File::create(path)?, None));
            }
            let real = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
            let folder = real.parent().ok_or(io::ErrorKind::IsADirectory)?;
            // Keep only the error's kind, since its message names the temporary file.
            let (file, draft) =
                tempfile::NamedTempFile::new_in(folder).map_err(|error| error.kind())?.into_parts();
            Ok((file, Some((draft, real))))
        };
        let (file, draft) = open().map_err(|error| unwritable(path, &error))?;
        Ok(Self { path: path.to_owned(), file, draft, failure: None })
    }

    /// Finishes the write, and returns whether a file was created. A closed pipe, as from `head`, is not an
    /// error.
    pub(super) fn finish(self, written: anyhow::Result<()>) -> anyhow::Result<bool> {
        match self.failure {
            Some(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(false),
            Some(error) => return Err(unwritable(&self.path, &error)),
            None => written?,
        }
        let Some((draft, real)) = self.draft else { return Ok(false) };
        let saved = self.file.sync_all().and_then(|()| draft.persist(real).map_err(|failure| failure.error));
        saved.map(|()| true).map_err(|error| unwritable(&self.path, &error))
    }
}

impl Write for Destination {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file
            .write_all(bytes)
            .map(|()| bytes.len())
            .map_err(|error| self.failure.insert(error).kind().into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

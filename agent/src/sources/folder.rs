//! A folder that others may write to. No link in it is followed, not even one swapped in after a look.

use std::{
    fs::File,
    io,
    os::{fd::OwnedFd, unix::fs::MetadataExt},
    path::PathBuf,
};

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags};

use super::host::{HostPath, bounded_listing};

const FLAGS: OFlags = OFlags::RDONLY
    .union(OFlags::CLOEXEC)
    .union(OFlags::NOFOLLOW)
    .union(OFlags::NONBLOCK)
    .union(OFlags::NOCTTY);

pub(crate) struct Folder(OwnedFd);

impl Folder {
    pub(crate) fn open(path: &HostPath) -> io::Result<Self> {
        Ok(Self(rustix::fs::open(path.real(), FLAGS | OFlags::DIRECTORY, Mode::empty())?))
    }

    /// Sorted.
    pub(crate) fn list(&self) -> io::Result<Vec<String>> {
        let names =
            Dir::read_from(&self.0)?.map(|entry| Ok(entry?.file_name().to_str().ok().map(str::to_owned)));
        let mut names = bounded_listing(names)?;
        names.retain(|name| name != "." && name != "..");
        Ok(names)
    }

    pub(crate) fn kind(&self, name: &str) -> io::Result<FileType> {
        Ok(FileType::from_raw_mode(rustix::fs::statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode))
    }

    pub(crate) fn folder(&self, name: &str) -> io::Result<Self> {
        Ok(Self(self.open_as(name, FileType::Directory)?))
    }

    pub(crate) fn file(&self, name: &str) -> io::Result<File> {
        let file = File::from(self.open_as(name, FileType::RegularFile)?);
        match file.metadata()? {
            opened if !opened.is_file() => Err(io::Error::other("it changed while it was opened")),
            opened if opened.nlink() > 1 => Err(io::Error::other("it is a hard link, and could be any file")),
            _ => Ok(file),
        }
    }

    pub(crate) fn link_target(&self, name: &str) -> Option<PathBuf> {
        Some(rustix::fs::readlinkat(&self.0, name, Vec::new()).ok()?.into_string().ok()?.into())
    }

    fn open_as(&self, name: &str, wanted: FileType) -> io::Result<OwnedFd> {
        let only = if wanted == FileType::Directory { OFlags::DIRECTORY } else { OFlags::empty() };
        match self.kind(name)? {
            kind if kind == wanted => Ok(rustix::fs::openat(&self.0, name, FLAGS | only, Mode::empty())?),
            FileType::Symlink => Err(io::Error::other("it is a symbolic link, which is not followed")),
            _ if wanted == FileType::Directory => Err(io::ErrorKind::NotADirectory.into()),
            _ => Err(io::Error::other("not a regular file")),
        }
    }
}

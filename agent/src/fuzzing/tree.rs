//! An input as many files. Each starts with a line `==> PATH`, or `==> PATH -> TARGET` for a link.

use std::{
    fs, io,
    os::unix::fs::symlink,
    path::{Component, Path, PathBuf},
};

use tempfile::TempDir;

use crate::sources::host::HostPath;

/// What follows each `==> `, and the lines below it.
pub(super) fn sections(input: &[u8]) -> Vec<(String, Vec<u8>)> {
    let mut sections: Vec<(String, Vec<u8>)> = Vec::new();
    for line in input.split_inclusive(|&byte| byte == b'\n') {
        match (line.strip_prefix(b"==> "), sections.last_mut()) {
            (Some(title), _) => {
                sections.push((String::from_utf8_lossy(title.trim_ascii_end()).into(), vec![]))
            }
            (None, Some((_, contents))) => contents.extend(line),
            (None, None) => {}
        }
    }
    sections
}

/// A host in a temporary folder, which no input can write outside of.
pub(super) struct Tree {
    folder: TempDir,
    pub(super) host: HostPath,
}

impl Tree {
    pub(super) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { host: HostPath::root(folder.path()).unwrap(), folder }
    }

    pub(super) fn path(&self) -> &Path {
        self.folder.path()
    }

    /// With the files and links of `input`.
    pub(super) fn of(input: &[u8]) -> Self {
        let tree = Self::new();
        for (title, contents) in sections(input) {
            match title.split_once(" -> ") {
                Some((path, target)) => _ = tree.clear(path).and_then(|path| symlink(target, path)),
                None => tree.write(&title, &contents),
            }
        }
        tree
    }

    /// A path that the file system refuses is left out.
    pub(super) fn write(&self, path: &str, contents: &[u8]) {
        let _ = self.clear(path).and_then(|path| fs::write(path, contents));
    }

    /// Makes room for a file, without following any link.
    fn clear(&self, path: &str) -> io::Result<PathBuf> {
        let mut real = self.path().to_owned();
        for name in Path::new(path).components().filter(|name| matches!(name, Component::Normal(_))) {
            match fs::symlink_metadata(&real) {
                Ok(found) if found.is_dir() => {}
                _ => fs::create_dir(&real)?,
            }
            real.push(name);
        }
        let _ = fs::remove_file(&real);
        Ok(real)
    }
}

#[test]
fn no_input_writes_outside_its_folder() {
    let outside = tempfile::tempdir().unwrap();
    let (path, name) = (outside.path().display(), outside.path().file_name().unwrap().display());
    let input =
        format!("==> a -> {path}\n==> a/x\n==> b -> {path}/y\n==> b\nin\n==> ../{name}/z\n==> {path}/z\n");
    assert_eq!(Tree::of(input.as_bytes()).host.attribute("b").unwrap(), "in");
    assert_eq!(fs::read_dir(outside.path()).unwrap().count(), 0);
}

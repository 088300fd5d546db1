//! Packs the names of PCI devices into tables that need no relocation.

#[path = "src/sources/pci/key.rs"]
mod key;

use std::{collections::BTreeMap, env, error::Error, fs, path::Path};

use key::{KEY_BYTES, Key};

fn main() -> Result<(), Box<dyn Error>> {
    pack_pci_names(Path::new(&env::var("OUT_DIR")?))
}

/// The tables of the pci-ids crate hold a pointer for each name. The loader would rewrite them all, and so
/// keep megabytes resident for the few names that a machine needs.
fn pack_pci_names(folder: &Path) -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=src/sources/pci/key.rs");
    let mut names: BTreeMap<[u8; KEY_BYTES], &str> = BTreeMap::new();
    for vendor in pci_ids::Vendors::iter() {
        names.insert(Key::Vendor(vendor.id()).bytes(), vendor.name());
        names.extend(vendor.devices().map(|it| (Key::Device(vendor.id(), it.id()).bytes(), it.name())));
    }
    for class in pci_ids::Classes::iter() {
        names.insert(Key::Class(class.id()).bytes(), class.name());
        names.extend(class.subclasses().map(|it| (Key::Subclass(class.id(), it.id()).bytes(), it.name())));
    }

    let (mut index, mut text) = (Vec::new(), String::new());
    for (key, name) in names {
        index.extend(key.into_iter().chain(u32::try_from(text.len())?.to_be_bytes()));
        text.extend([name, "\n"]);
    }
    fs::write(folder.join("pci-index"), index)?;
    Ok(fs::write(folder.join("pci-names"), text)?)
}

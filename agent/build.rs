//! Lays the binary out so that little of it is resident.

#[path = "src/source/pci/key.rs"]
mod key;

use std::{collections::BTreeMap, env, error::Error, fs, path::Path};

use key::{KEY_BYTES, Key};

fn main() -> Result<(), Box<dyn Error>> {
    let folder = env::var("OUT_DIR")?;
    order_functions(&folder)?;
    pack_pci_names(Path::new(&folder))
}

/// The kernel maps the neighbours of each page of code that runs, so the agent's functions go side by side.
/// A build with flags of its own is left alone: it may use a linker that takes no such script.
fn order_functions(folder: &str) -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=link-order.ld");
    let is = |name: &str, value: &str| env::var(name).is_ok_and(|it| it == value);
    if is("PROFILE", "release")
        && is("CARGO_CFG_TARGET_OS", "linux")
        && is("CARGO_ENCODED_RUSTFLAGS", "-Csymbol-mangling-version=v0")
    {
        let script = format!("{}/link-order.ld", env::var("CARGO_MANIFEST_DIR")?);
        for argument in ["-T", &script, "-Xlinker", &format!("-Map={folder}/link.map")] {
            println!("cargo::rustc-link-arg-bins={argument}");
        }
    }
    Ok(())
}

/// The tables of the pci-ids crate hold a pointer for each name. The loader would rewrite them all, and so
/// keep megabytes resident for the few names that a machine needs.
fn pack_pci_names(folder: &Path) -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=src/source/pci/key.rs");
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

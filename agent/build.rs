//! Lays the binary out so that little of it is resident.

#[path = "src/source/pci/key.rs"]
mod key;

use std::{collections::BTreeMap, env, error::Error, fs, path::Path, process::Command};

use key::{KEY_BYTES, Key};

fn main() -> Result<(), Box<dyn Error>> {
    let folder = env::var("OUT_DIR")?;
    order_functions(&folder)?;
    pack_pci_names(Path::new(&folder))
}

/// The kernel maps the neighbours of each page of code that runs, so the agent's functions go side by side.
/// Only the usual build on x86-64 is ordered, since the script was made from that one.
fn order_functions(folder: &str) -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=link-order.ld");
    // "mold -run" swaps the linker through this.
    println!("cargo::rerun-if-env-changed=LD_PRELOAD");
    let is = |name: &str, value: &str| env::var(name).is_ok_and(|it| it == value);
    if !(is("PROFILE", "release")
        && is("TARGET", "x86_64-unknown-linux-gnu")
        && is("CARGO_ENCODED_RUSTFLAGS", "-Csymbol-mangling-version=v0"))
    {
        return Ok(());
    }
    let script = format!("{}/link-order.ld", env::var("CARGO_MANIFEST_DIR")?);
    let arguments = ["-T", &script, "-Xlinker", &format!("-Map={folder}/link.map")];
    if linker_takes(&arguments, folder)? {
        arguments.iter().for_each(|argument| println!("cargo::rustc-link-arg-bins={argument}"));
    } else {
        println!("cargo::warning=this linker refuses link-order.ld, so the agent will use about 4 MiB more");
    }
    Ok(())
}

/// GNU ld and LLD do, but gold and mold do not. Which one runs shows only in linking a program.
fn linker_takes(arguments: &[&str], folder: &str) -> Result<bool, Box<dyn Error>> {
    let source = format!("{folder}/empty.rs");
    fs::write(&source, "fn main() {}")?;
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.args([&source, "--out-dir", folder, "--target", &env::var("TARGET")?]);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.args(arguments.iter().map(|argument| format!("-Clink-arg={argument}")));
    Ok(rustc.output()?.status.success())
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

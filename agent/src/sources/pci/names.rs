//! Looks names up in the tables that `build.rs` makes.

use super::key::{KEY_BYTES, Key};

/// Sorted keys, each followed by where its line of `NAMES` starts.
static INDEX: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/pci-index"));
static NAMES: &str = include_str!(concat!(env!("OUT_DIR"), "/pci-names"));

pub(super) fn name(key: Key) -> Option<&'static str> {
    let ((entries, _), key) = (INDEX.as_chunks::<{ KEY_BYTES + 4 }>(), key.bytes());
    let found = entries.binary_search_by(|entry| entry.first_chunk().cmp(&Some(&key))).ok()?;
    let start = u32::from_be_bytes(*entries.get(found)?.last_chunk()?);
    NAMES.get(start as usize..)?.lines().next()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_is_that_of_the_list() {
        for vendor in pci_ids::Vendors::iter() {
            assert_eq!(name(Key::Vendor(vendor.id())), Some(vendor.name()));
            for device in vendor.devices() {
                assert_eq!(name(Key::Device(vendor.id(), device.id())), Some(device.name()));
            }
        }
        assert_eq!(name(Key::Class(3)), Some("Display controller"));
        assert_eq!(name(Key::Subclass(3, 2)), Some("3D controller"));
        assert_eq!(name(Key::Subclass(3, 0x77)), None);
    }
}

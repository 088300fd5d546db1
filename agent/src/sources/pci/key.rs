//! The keys of the table of names. `build.rs` uses this file too.

pub(super) const KEY_BYTES: usize = 5;

/// What has a name in the list of PCI ids.
#[derive(Clone, Copy)]
pub(super) enum Key {
    Vendor(u16),
    Device(u16, u16),
    Class(u8),
    Subclass(u8, u8),
}

impl Key {
    pub(super) fn bytes(self) -> [u8; KEY_BYTES] {
        let (kind, outer, inner): (u8, u16, u16) = match self {
            Self::Vendor(vendor) => (0, vendor, 0),
            Self::Device(vendor, device) => (1, vendor, device),
            Self::Class(class) => (2, class.into(), 0),
            Self::Subclass(class, subclass) => (3, class.into(), subclass.into()),
        };
        let ([a, b], [c, d]) = (outer.to_be_bytes(), inner.to_be_bytes());
        [kind, a, b, c, d]
    }
}

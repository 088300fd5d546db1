//! What tasks can wait for.

use super::named_enum;

named_enum! {
    /// What tasks wait for. The name is also the file's under `/proc/pressure`.
    Resource {
        Cpu = "cpu",
        Memory = "memory",
        Io = "io",
        Irq = "irq",
    }
}

impl Resource {
    /// Those that have a check.
    pub(crate) const JUDGED: &[Self] = &[Self::Cpu, Self::Memory, Self::Io];
}

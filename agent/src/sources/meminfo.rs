//! Parses a line of `/proc/meminfo`.
//!
//! procfs-core's `Meminfo` fails if any other line is malformed, and panics on a name that ends in a multi-byte
//! character. It also multiplies by 1,024 without a check.

/// The value of the line `name`, such as `MemTotal`.
pub(crate) fn bytes(meminfo: &str, name: &str) -> Option<u64> {
    let rest = meminfo.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    rest.split_whitespace().next()?.parse::<u64>().ok()?.checked_mul(1024)
}

//! The manual names every flag and metric, and its links lead somewhere.

mod flags;
mod links;
mod metrics;

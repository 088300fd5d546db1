//! Sorts what NVML returns into values, gaps, and a GPU that is gone.

use std::ops::RangeInclusive;

use nvml_wrapper::error::NvmlError;
use nvml_wrapper_sys::bindings::{
    nvmlReturn_enum_NVML_ERROR_ARGUMENT_VERSION_MISMATCH as VERSION_MISMATCH,
    nvmlReturn_enum_NVML_ERROR_DEPRECATED as DEPRECATED,
};

use crate::{
    checks::nvidia::model::Trouble,
    model::{ByName, text::printable},
};

// Drivers do return garbage with a success code. Beyond these, a value cannot be physical.
pub(super) const CELSIUS: RangeInclusive<u32> = 1..=150;
pub(super) const PERCENT: RangeInclusive<u32> = 0..=100;
pub(super) const MILLIWATTS: RangeInclusive<u32> = 1..=10_000_000;
pub(super) const MEGAHERTZ: RangeInclusive<u32> = 0..=100_000;
pub(super) const MEMORY_BYTES: RangeInclusive<u64> = 1..=1 << 46;
pub(super) const GENERATIONS: RangeInclusive<u32> = 1..=10;
pub(super) const LANES: RangeInclusive<u32> = 1..=32;

/// What went wrong with the calls to one GPU in one sample.
#[derive(Default)]
pub(super) struct Calls {
    pub(super) gpu_error: Option<String>,
    pub(super) trouble: Option<Trouble>,
    pub(super) field_errors: ByName<String>,
    pub(super) impossible: u64,
}

impl Calls {
    pub(super) fn ask<T>(&mut self, field: &str, call: impl FnOnce() -> Result<T, NvmlError>) -> Option<T> {
        if self.gpu_error.is_some() {
            return None; // Each further call to a lost GPU could take seconds.
        }
        match call() {
            Ok(value) => return Some(value),
            Err(error) if is_unsupported(&error) => {}
            Err(error @ (NvmlError::GpuLost | NvmlError::ResetRequired)) => self.give_up(&error),
            Err(error) => self.reject(field, &error.to_string()),
        }
        None
    }

    pub(super) fn give_up(&mut self, error: &NvmlError) {
        let (trouble, why) = match error {
            NvmlError::GpuLost => (Some(Trouble::Lost), "it has fallen off the bus".to_owned()),
            NvmlError::ResetRequired => (Some(Trouble::NeedsReset), "it needs a reset".to_owned()),
            NvmlError::NoPermission => (Some(Trouble::NoAccess), error.to_string()),
            other => (None, other.to_string()),
        };
        (self.trouble, self.gpu_error) = (trouble, Some(why));
    }

    pub(super) fn within<T: PartialOrd>(
        &mut self,
        field: &str,
        value: Option<T>,
        possible: RangeInclusive<T>,
    ) -> Option<T> {
        if value.as_ref().is_some_and(|value| !possible.contains(value)) {
            // The value is left out, or every new one would be logged as a new complaint.
            self.reject(field, "the driver gave an impossible value");
            self.impossible += 1;
            return None;
        }
        value
    }

    pub(super) fn number<T: PartialOrd>(
        &mut self,
        field: &str,
        possible: RangeInclusive<T>,
        call: impl FnOnce() -> Result<T, NvmlError>,
    ) -> Option<T> {
        let value = self.ask(field, call);
        self.within(field, value, possible)
    }

    pub(super) fn text(
        &mut self,
        field: &str,
        call: impl FnOnce() -> Result<String, NvmlError>,
    ) -> Option<String> {
        self.ask(field, call).map(|text| printable(&text)).filter(|text| !text.is_empty())
    }

    fn reject(&mut self, field: &str, why: &str) {
        self.field_errors.insert(field.to_owned(), printable(why));
    }
}

pub(super) fn is_unsupported(error: &NvmlError) -> bool {
    matches!(
        error,
        NvmlError::NotSupported
            | NvmlError::FunctionNotFound
            | NvmlError::FailedToLoadSymbol(_)
            | NvmlError::UnexpectedVariant(VERSION_MISMATCH | DEPRECATED)
    )
}

/// The entries that have a value.
pub(super) fn by_name<T, const N: usize>(entries: [(&str, Option<T>); N]) -> ByName<T> {
    entries.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
}

//! What a source gives: its data, or why there is none.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// What a source last gave. Cloning one is cheap.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(inline))]
#[serde(rename_all = "lowercase", tag = "state")]
pub(crate) enum Reading<T> {
    /// Not read yet.
    Pending,
    Up {
        data: Arc<T>,
    },
    /// This machine does not have it, which is normal.
    Absent {
        reason: String,
    },
    /// The settings say not to read it, so nothing is known.
    Off {
        reason: String,
    },
    /// It should be there and could not be read, so nothing is known.
    Failed {
        reason: String,
    },
}

// Derived, this would need `T: Default`.
#[expect(clippy::derivable_impls)]
impl<T> Default for Reading<T> {
    fn default() -> Self {
        Self::Pending
    }
}

impl<T> Reading<T> {
    pub(crate) fn up(data: T) -> Self {
        Self::Up { data: Arc::new(data) }
    }

    pub(crate) fn absent(reason: impl Into<String>) -> Self {
        Self::Absent { reason: reason.into() }
    }

    pub(crate) fn failed(reason: impl Into<String>) -> Self {
        Self::Failed { reason: reason.into() }
    }

    pub(crate) fn data(&self) -> Option<&T> {
        match self {
            Self::Up { data } => Some(data),
            _ => None,
        }
    }

    pub(crate) fn shared(&self) -> Option<Arc<T>> {
        match self {
            Self::Up { data } => Some(data.clone()),
            _ => None,
        }
    }

    pub(crate) fn map<U>(&self, convert: impl FnOnce(&T) -> U) -> Reading<U> {
        match self {
            Self::Pending => Reading::Pending,
            Self::Up { data } => Reading::up(convert(data)),
            Self::Absent { reason } => Reading::absent(reason),
            Self::Off { reason } => Reading::Off { reason: reason.clone() },
            Self::Failed { reason } => Reading::failed(reason),
        }
    }

    /// Whether this says what the machine has, be it nothing.
    pub(crate) fn is_conclusive(&self) -> bool {
        matches!(self, Self::Up { .. } | Self::Absent { .. })
    }

    pub(crate) fn is_pending(&self) -> bool {
        matches!(self, Self::Pending)
    }

    pub(crate) fn health(&self) -> Health<'_> {
        match self {
            Self::Pending => Health::Pending,
            Self::Up { .. } => Health::Up,
            Self::Absent { reason } | Self::Off { reason } => Health::Absent(reason),
            Self::Failed { reason } => Health::Failed(reason),
        }
    }
}

impl<T> Reading<Vec<T>> {
    pub(crate) fn items(&self) -> &[T] {
        self.data().map_or(&[], Vec::as_slice)
    }
}

/// A [`Reading`] without its data.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Health<'a> {
    Pending,
    Up,
    /// Or switched off.
    Absent(&'a str),
    Failed(&'a str),
}

impl<'a> Health<'a> {
    /// Why there is no data.
    pub(crate) fn reason(self) -> Option<&'a str> {
        match self {
            Self::Pending => Some("not read yet"),
            Self::Up => None,
            Self::Absent(reason) | Self::Failed(reason) => Some(reason),
        }
    }
}

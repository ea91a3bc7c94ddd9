//! A value that keeps the client's bytes until it is changed.

use std::ops::{Deref, DerefMut};

use crate::json::Raw;

/// A piece of a request, with the JSON that it was read from.
///
/// A writer copies that JSON as long as nobody has borrowed the value mutably. After that it writes
/// the value, and takes from the JSON only the members that corrigo does not know, such as
/// `cache_control`. So an edit should look first, and borrow mutably only what it will change.
#[derive(Clone, Debug)]
pub struct Kept<'a, T> {
    value: T,
    source: Raw<'a>,
    is_changed: bool,
}

impl<'a, T> Kept<'a, T> {
    /// A `value` that was read from `source`.
    pub fn read(value: T, source: Raw<'a>) -> Self {
        Self { value, source, is_changed: false }
    }

    /// A `value` that must be written anew, with the unknown members of `source`.
    pub fn changed(value: T, source: Raw<'a>) -> Self {
        Self { value, source, is_changed: true }
    }

    /// The JSON that the value was read from, or `null` if corrigo made it.
    pub fn source(&self) -> Raw<'a> {
        self.source
    }

    /// Whether the value may differ from its source.
    pub fn is_changed(&self) -> bool {
        self.is_changed
    }

    /// The source, if it is an object that still says what the value does.
    pub fn verbatim(&self) -> Option<Raw<'a>> {
        (!self.is_changed && self.source.is_object()).then_some(self.source)
    }

    /// Drops the source, which means nothing in another API.
    pub fn forget_source(&mut self) {
        (self.source, self.is_changed) = (Raw::NULL, true);
    }

    /// The value alone.
    pub fn into_value(self) -> T {
        self.value
    }
}

impl<T> From<T> for Kept<'_, T> {
    fn from(value: T) -> Self {
        Self::changed(value, Raw::NULL)
    }
}

impl<T> Deref for Kept<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Kept<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.is_changed = true;
        &mut self.value
    }
}

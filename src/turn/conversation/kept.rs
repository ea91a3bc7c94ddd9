//! A value that keeps the client's bytes until it is changed.

use std::borrow::Cow;
use std::ops::{Deref, DerefMut};

use crate::json::{Object, Raw};

/// A piece of a request, with the JSON that it was read from.
///
/// A writer copies that JSON as long as nobody has borrowed the value mutably. After that it writes
/// the value, and takes from the JSON only the members that corrigo does not know, such as
/// `cache_control`. So an edit should look first, and borrow mutably only what it will change.
#[derive(Clone, Debug)]
pub struct Kept<'a, T> {
    value: T,
    source: Cow<'a, str>,
    is_changed: bool,
    /// The edit under way has changed it. The record names such pieces.
    is_in_edit: bool,
}

impl<'a, T> Kept<'a, T> {
    /// A `value` that was read from `source`.
    pub fn read(value: T, source: Raw<'a>) -> Self {
        Self {
            value,
            source: source.source().into(),
            is_changed: false,
            is_in_edit: false,
        }
    }

    /// A `value` that must be written anew, with the unknown members of `source`.
    pub fn changed(value: T, source: Raw<'a>) -> Self {
        Self {
            is_changed: true,
            is_in_edit: true,
            ..Self::read(value, source)
        }
    }

    /// Another `value` in the place of this one, with its unknown members.
    #[must_use]
    pub fn with_value(&self, value: T) -> Self {
        Self {
            value,
            source: self.source.clone(),
            is_changed: true,
            is_in_edit: true,
        }
    }

    /// The JSON that the value was read from, or `null` if corrigo made it.
    pub fn source(&self) -> Raw<'_> {
        Raw::new(&self.source)
    }

    /// Whether the value may differ from its source.
    pub fn is_changed(&self) -> bool {
        self.is_changed
    }

    /// Has the value written anew.
    pub fn mark_changed(&mut self) {
        (self.is_changed, self.is_in_edit) = (true, true);
    }

    /// Whether the value has changed since this was last asked.
    pub(super) fn take_edit(&mut self) -> bool {
        std::mem::take(&mut self.is_in_edit)
    }

    /// The value, for bookkeeping that does not change what it says.
    pub(super) fn quietly(&mut self) -> &mut T {
        &mut self.value
    }

    /// The source, if it is an object that still says what the value does.
    pub fn verbatim(&self) -> Option<Raw<'_>> {
        Some(self.source()).filter(|source| !self.is_changed && source.is_object())
    }

    /// Whether the source has the member `key`.
    pub fn has_member(&self, key: &str) -> bool {
        self.source().members().any(|(name, _)| name == key)
    }

    /// Removes the member `key`, which corrigo does not read, from the source.
    pub fn remove_member(&mut self, key: &str) {
        if self.has_member(key) {
            self.source = Object::from_members(self.source(), &[key]).finish().into();
            self.is_in_edit = true;
        }
    }

    /// Drops the source, which means nothing in another API.
    pub fn forget_source(&mut self) {
        self.source = "null".into();
        self.mark_changed();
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
        self.mark_changed();
        &mut self.value
    }
}

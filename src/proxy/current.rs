//! A value that a reload replaces.

use std::sync::{Arc, PoisonError, RwLock};

/// Whoever has taken the value keeps it, so an open request ends under the configuration that it
/// began with.
pub struct Current<T>(RwLock<Arc<T>>);

impl<T> Current<T> {
    pub fn new(value: Arc<T>) -> Arc<Self> {
        Arc::new(Self(RwLock::new(value)))
    }

    pub fn get(&self) -> Arc<T> {
        Arc::clone(&self.0.read().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn replace(&self, value: Arc<T>) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = value;
    }
}

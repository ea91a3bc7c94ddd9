//! Hints to the processor's cache, which change no result.
//!
//! Between two chunks of a paced stream, hundreds of other streams push its state out of the cache. Memory that is asked
//! for at once arrives together, and not in some thirty misses one after another.

const LINE: usize = 64;
/// A provider sets the size of some values, and the processor follows a long one by itself.
const MOST_BYTES: usize = 4 << 10;

/// Asks for `value`, but for nothing that it points to.
#[inline]
pub fn whole<T: ?Sized>(value: &T) {
    let (start, size) = (std::ptr::from_ref(value).cast::<u8>(), size_of_val(value).min(MOST_BYTES));
    (0..size).step_by(LINE).for_each(|offset| line(start.wrapping_add(offset)));
    line(start.wrapping_add(size.saturating_sub(1)));
}

/// Asks for the place where the next of `items` will be written.
#[inline]
pub fn end<T>(items: &[T]) {
    line(items.as_ptr_range().end);
}

#[inline]
fn line<T>(address: *const T) {
    const NEAREST_CACHE: i32 = 0;
    branches::prefetch_read_data::<T, NEAREST_CACHE>(address);
}

//! Numbers as text: no digit passes through a double.

use crate::json::Raw;

/// The digits of the largest 64-bit integer: the most that an exponent is written out to.
const MAX_WRITTEN_OUT: usize = 20;

/// Whether `text` is exactly one JSON number.
pub(super) fn is_number(text: &str) -> bool {
    text.starts_with(|first: char| first == '-' || first.is_ascii_digit()) && Raw::is_valid(text)
}

/// Whether the JSON number `text` has no fraction and no exponent.
pub(super) fn is_written_as_integer(text: &str) -> bool {
    !text.bytes().any(|byte| matches!(byte, b'.' | b'e' | b'E'))
}

/// The JSON number `text` written as an integer, if it is whole.
pub(super) fn as_integer(text: &str) -> Option<String> {
    let Decimal {
        sign,
        digits,
        exponent,
    } = Decimal::new(text)?;
    let zeros = usize::try_from(exponent).ok()?;
    let fits = !text.contains(['e', 'E']) || digits.len().saturating_add(zeros) <= MAX_WRITTEN_OUT;
    fits.then(|| format!("{sign}{digits}{}", "0".repeat(zeros)))
}

/// Whether the dot of the JSON number `text` may mark thousands, as in German `25.000` or `1.250`.
/// A fraction seldom ends in a zero at its third place.
pub(super) fn may_have_thousands_dot(text: &str) -> bool {
    let text = text.strip_prefix('-').unwrap_or(text);
    is_grouped(text, '.') && text.ends_with('0')
}

/// Whether `text` may be a short hash rather than a number with an exponent: `12e3`, but not `1e-3`
/// or `1.5e3`.
pub(super) fn may_be_hexadecimal(text: &str) -> bool {
    text.split_once(['e', 'E'])
        .is_some_and(|(before, after)| is_digits(before) && is_digits(after))
}

/// Whether `text` is an integer that a tool which reads it as a double may take for another, such
/// as an id of 19 digits.
pub(super) fn outgrows_a_double(text: &str) -> bool {
    let digits = text.strip_prefix('-').unwrap_or(text);
    is_digits(digits)
        && !digits
            .parse()
            .is_ok_and(|value: u64| value <= 1 << f64::MANTISSA_DIGITS)
}

/// Whether `text` is one number as people write it: `12,500`, or with `fractions` also `2,5` and
/// `1.200,5`.
pub(super) fn is_one_with_commas(text: &str, fractions: bool) -> bool {
    let text = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let has_decimal_comma = text.split_once(',').is_some_and(|(whole, fraction)| {
        is_digits(fraction) && (is_digits(whole) || is_grouped(whole, '.'))
    });
    (is_grouped(whole, ',') && is_digits(fraction)) || (fractions && has_decimal_comma)
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether `whole` is digits in groups of three, with `separator` between them.
fn is_grouped(whole: &str, separator: char) -> bool {
    whole.split_once(separator).is_some_and(|(head, groups)| {
        let is_head = is_digits(head) && head.len() <= 3 && !head.starts_with('0');
        is_head
            && groups
                .split(separator)
                .all(|group| group.len() == 3 && is_digits(group))
    })
}

/// A number in the one form that all its spellings share.
#[derive(Hash)]
pub(super) struct Decimal {
    sign: &'static str,
    digits: String,
    exponent: i64,
}

impl Decimal {
    /// Reads a JSON number. `None` if its exponent is beyond 64 bits.
    pub fn new(text: &str) -> Option<Self> {
        let (sign, text) = text
            .strip_prefix('-')
            .map_or(("", text), |rest| ("-", rest));
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = [whole, fraction].concat();
        let significant = all.trim_end_matches('0');
        if significant.is_empty() {
            return Some(Self {
                sign: "",
                digits: "0".into(),
                exponent: 0,
            });
        }
        let shift = i64::try_from(whole.len()).ok()? - i64::try_from(significant.len()).ok()?;
        let exponent = exponent.parse::<i64>().ok()?.checked_add(shift)?;
        Some(Self {
            sign,
            digits: significant.trim_start_matches('0').into(),
            exponent,
        })
    }
}

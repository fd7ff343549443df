//! Numbers as people write them.

use std::borrow::Cow;

use crate::platform::parse_float;
use crate::table::Decimal;

/// A finite number, perhaps with grouped thousands, a currency sign or a percent sign, and perhaps
/// negative as accountants write it: `(5)` or `5-`.
#[inline]
pub(super) fn number(cell: &str, decimal: Decimal) -> Option<f64> {
    let plain = decimal == Decimal::Point || !cell.contains('.');
    let value =
        plain.then(|| parse_float(cell)).flatten().or_else(|| dressed_number(cell, decimal));
    value.filter(|value: &f64| value.is_finite())
}

/// A number of at most eight characters after its sign, such as `-12.345`, as nearly all are. It is
/// read eight bytes at once, since branches on its sign and length could not be predicted.
#[cfg(feature = "table")]
#[inline(always)]
pub(super) fn short_decimal(cell: &[u8], decimal: Decimal) -> Option<f64> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    const POWERS: [f64; 8] = [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7];
    let negative = *cell.first()? == b'-';
    let text = &cell[usize::from(negative)..];
    // The characters as digits, with the last in the highest byte and zeros before the first.
    let word = match text.len() {
        length @ 4..=8 => {
            let (head, tail) =
                (u32::from_le_bytes(*text.first_chunk()?), u32::from_le_bytes(*text.last_chunk()?));
            u64::from(head) << (64 - 8 * length) | u64::from(tail) << 32
        }
        1..=3 if text[0].is_ascii_digit() => {
            text.iter().fold(0, |word, &byte| word >> 8 | u64::from(byte) << 56)
        }
        _ => return None,
    };
    let word = word ^ (ONES * u64::from(b'0')) << (64 - 8 * text.len());
    // The first byte that is no digit has to be the mark. Those before it move up over it.
    let others = (word | word.wrapping_add(ONES * 0x76)) & (ONES << 7);
    let place = others.trailing_zeros() as usize / 8;
    let (digits, fraction) = match place {
        8 => (word, 0),
        _ => {
            let (mark, before) =
                (if decimal == Decimal::Point { b'.' } else { b',' }, (1 << (8 * place)) - 1);
            if others & (others - 1) != 0 || (word >> (8 * place)) as u8 != mark ^ b'0' {
                return None;
            }
            (word & !(before << 8 | 0xff) | (word & before) << 8, 7 - place)
        }
    };
    // Digits join into pairs, pairs into fours, and those into the whole.
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    let whole = ((fours & 0xffff) * 10_000 + (fours >> 32)) as u32;
    // Both are exact, so their quotient is the nearest float, as any other parser finds.
    Some(f64::from_bits(
        (f64::from(whole) / POWERS[fraction]).to_bits() | u64::from(negative) << 63,
    ))
}

fn dressed_number(cell: &str, decimal: Decimal) -> Option<f64> {
    let (mark, group) = if decimal == Decimal::Point { ('.', ',') } else { (',', '.') };
    let bare = |text| str::trim_matches(text, |c: char| "$€£¥%".contains(c) || c.is_whitespace());
    let cell = bare(cell);
    let negative = (cell.strip_prefix(['-', '−']).or(cell.strip_suffix('-')))
        .or_else(|| cell.strip_prefix('(')?.strip_suffix(')'));
    let (sign, digits) = negative.map_or((1.0, cell), |rest| (-1.0, bare(rest)));
    let (whole, fraction) =
        digits.split_once(mark).map_or((digits, None), |(whole, fraction)| (whole, Some(fraction)));
    let mut groups = whole.split([group, ' ', '\u{a0}', '\u{202f}']);
    let first = groups.next()?;
    let mut text = String::from(first);
    for part in groups {
        let grouped = (1..=3).contains(&first.len()) && !first.starts_with('0') && part.len() == 3;
        text.push_str(grouped.then_some(part)?);
    }
    text.extend(fraction.into_iter().flat_map(|fraction| [".", fraction]));
    let value: f64 = parse_float(&text).filter(|_| !text.starts_with('-'))?;
    Some(sign * value)
}

/// Whether a cell is a number under either decimal mark.
pub(super) fn is_number(cell: &str) -> bool {
    Decimal::ALL.iter().any(|&decimal| number(cell, decimal).is_some())
}

/// The `mm` of `40.3 mm`.
#[cfg(feature = "table")]
pub(super) fn unit(cell: &str) -> Option<&str> {
    let (amount, unit) = cell.split_at(cell.rfind(|c: char| c.is_ascii_digit())? + 1);
    (is_number(amount) && !unit.is_empty()).then(|| unit.trim())
}

/// Text as it should be written to a CSV file: with an apostrophe in front if a spreadsheet would
/// otherwise run it as a formula. Numbers are left alone.
///
/// ```
/// use wgpu_mlp::data::table::spreadsheet_safe;
///
/// assert_eq!(spreadsheet_safe("=1+2"), "'=1+2");
/// assert_eq!(spreadsheet_safe("-1"), "-1");
/// ```
pub fn spreadsheet_safe(text: &str) -> Cow<'_, str> {
    let formula =
        text.len() > 1 && text.starts_with(['=', '+', '-', '@', '\t', '\r']) && !is_number(text);
    if formula { format!("'{text}").into() } else { text.into() }
}

#[test]
fn numbers_are_read_as_people_write_them() {
    for (text, value) in
        [("1,234.5", 1234.5), ("$12", 12.0), ("7 %", 7.0), ("(5)", -5.0), ("1e38", 1e38)]
    {
        assert_eq!(number(text, Decimal::Point), Some(value), "{text}");
    }
    assert_eq!(number("1.234,5", Decimal::Comma), Some(1234.5));
    for text in ["1,23", "0,123", "inf", "NaN", "--5", "5 kg", ""] {
        assert_eq!(number(text, Decimal::Point), None, "{text}");
    }
}

#[cfg(feature = "table")]
#[test]
fn the_short_cut_agrees_with_the_general_parser() {
    use rand::{RngExt, SeedableRng};
    let (mut random, mut read) = (rand::rngs::ChaCha8Rng::seed_from_u64(0), 0);
    let letters: Vec<char> = "01234567890123456789012345678..,-+ e:/é".chars().collect();
    for _ in 0..100_000 {
        let text: String = (0..random.random_range(0..11))
            .map(|_| letters[random.random_range(0..letters.len())])
            .collect();
        for &decimal in Decimal::ALL {
            if let Some(value) = short_decimal(text.as_bytes(), decimal) {
                assert_eq!(
                    Some(value.to_bits()),
                    number(&text, decimal).map(f64::to_bits),
                    "{text}"
                );
                read += 1;
            }
        }
    }
    assert!(read > 20_000);
}

//! The header of a NumPy `.npy` file.

use std::io::BufRead;

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};

use super::array_header::{Element, Header};
use super::stream::NPY_MAGIC;

/// Far above the 128 bytes of a plain array's header. The parser allocates what a file claims, and
/// takes exponential time over nested brackets, so both are bounded first.
const LONGEST_HEADER: usize = 4096;
const MOST_BRACKETS: usize = 4;

pub(super) fn header(source: &mut dyn BufRead) -> Result<Header, String> {
    let start = source.fill_buf().map_err(|cause| cause.to_string())?;
    let (length, text) = match start.get(NPY_MAGIC.len()..).unwrap_or_default() {
        [1, _, a, b, text @ ..] => (u16::from_le_bytes([*a, *b]).into(), text),
        [_, _, a, b, c, d, text @ ..] => (u32::from_le_bytes([*a, *b, *c, *d]) as usize, text),
        _ => return Err("its NPY header is truncated".into()),
    };
    let plain = "it is not a plain array of numbers\n  save it with numpy.save(path, array.astype(\"float32\"))";
    let brackets = text.iter().take(length).filter(|byte| b"([{".contains(byte)).count();
    if length > LONGEST_HEADER || brackets > MOST_BRACKETS {
        return Err(plain.into());
    }
    let header = NpyHeader::from_reader(source)
        .map_err(|cause| format!("its NPY header is truncated or damaged: {cause}"))?;
    let DType::Plain(kind) = header.dtype() else { return Err(plain.into()) };
    let element = match (kind.type_char(), kind.size_field() as usize) {
        (TypeChar::Bool | TypeChar::Uint, size) => Element::Unsigned(size),
        (TypeChar::Int, size) => Element::Signed(size),
        (TypeChar::Float, size) => Element::Float(size),
        _ => return Err(format!("its type is {kind}, so {plain}")),
    };
    let (big_endian, fortran) =
        (kind.endianness() == Endianness::Big, header.order() == Order::Fortran);
    Ok(Header { shape: header.shape().to_vec(), element, big_endian, fortran })
}

//! The header of an IDX file: two zero bytes, a type, a number of axes, and each axis's length.

use std::io::Read;

use super::array_header::{Element, Header};

pub(super) fn header(source: &mut dyn Read) -> Result<Header, String> {
    let mut word = || {
        let mut bytes = [0; 4];
        source
            .read_exact(&mut bytes)
            .map(|()| bytes)
            .map_err(|cause| format!("its header is truncated: {cause}"))
    };
    let (element, axes) = match word()? {
        [0, 0, 0x08, axes] => (Element::Unsigned(1), axes),
        [0, 0, 0x09, axes] => (Element::Signed(1), axes),
        [0, 0, 0x0b, axes] => (Element::Signed(2), axes),
        [0, 0, 0x0c, axes] => (Element::Signed(4), axes),
        [0, 0, 0x0d, axes] => (Element::Float(4), axes),
        [0, 0, 0x0e, axes] => (Element::Float(8), axes),
        _ => return Err("it is neither an IDX nor an NPY file".into()),
    };
    let shape = (0..axes)
        .map(|_| word().map(|bytes| u32::from_be_bytes(bytes).into()))
        .collect::<Result<_, _>>()?;
    Ok(Header { shape, element, big_endian: true, fortran: false })
}

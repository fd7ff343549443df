//! The order of a state dict's layers, which safetensors does not keep.
//!
//! Numbers in the names settle it. Where names differ in other ways, as `hidden` and `head` do, the
//! shapes must, with the usual words for a first or a last layer breaking a tie.

/// Every order of the runs is tried, which bounds how many there can be.
const MOST_RUNS: usize = 8;
const FIRST: [&str; 7] = ["in", "inp", "input", "first", "stem", "enc", "encoder"];
const LAST: [&str; 8] = ["out", "output", "last", "final", "head", "classifier", "dec", "decoder"];

/// A weight tensor, by its name without `weight`.
#[derive(Clone)]
pub(super) struct Linear {
    pub name: String,
    pub rows: usize,
    pub columns: usize,
}

/// The layers in order, or why they have no single one.
pub(super) fn arrange(mut layers: Vec<Linear>) -> Result<Vec<Linear>, String> {
    layers.sort_by_cached_key(|layer| pieces(&layer.name));
    let runs: Vec<&[Linear]> = layers.chunk_by(|a, b| differ_by_number(&a.name, &b.name)).collect();
    let mut orders = Vec::new();
    if runs.len() <= MOST_RUNS {
        chain(&mut Vec::new(), &runs, &mut orders);
    }
    if orders.len() > 1 {
        orders.retain(|order| order.is_sorted_by_key(|run| place(&run[0].name)));
    }
    let fits = |order: &Vec<Linear>| order.windows(2).all(|pair| pair[0].rows == pair[1].columns);
    let found = (orders.len() == 1).then(|| orders[0].concat()).filter(fits);
    match found {
        _ if layers.is_empty() => Err("it holds no layers".into()),
        Some(order) => Ok(order),
        None => {
            let shown = layers.iter().take(20).map(|it| {
                format!("{:?} ({} → {})", it.name.trim_end_matches('.'), it.columns, it.rows)
            });
            Err(format!(
                "names and shapes do not put these layers in one chain: {}\n  number them in order, or export the network as ONNX",
                shown.collect::<Vec<_>>().join(", ")
            ))
        }
    }
}

/// Adds to `orders` each way to follow `start` with all of `rest` in which the widths meet.
fn chain<'a>(
    start: &mut Vec<&'a [Linear]>,
    rest: &[&'a [Linear]],
    orders: &mut Vec<Vec<&'a [Linear]>>,
) {
    if rest.is_empty() {
        orders.push(start.clone());
    }
    for (at, &run) in rest.iter().enumerate() {
        if start
            .last()
            .and_then(|before| before.last())
            .is_none_or(|before| before.rows == run[0].columns)
        {
            start.push(run);
            chain(start, &[&rest[..at], &rest[at + 1..]].concat(), orders);
            start.pop();
        }
    }
}

/// A name's text and its numbers, in turn. They sort `2` before `10`.
fn pieces(name: &str) -> Vec<Result<u128, Vec<u8>>> {
    let pieces = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    pieces.map(|piece| String::from_utf8_lossy(piece).parse().map_err(|_| piece.into())).collect()
}

fn differ_by_number(a: &str, b: &str) -> bool {
    let first = pieces(a).into_iter().zip(pieces(b)).find(|(a, b)| a != b);
    matches!(first, Some((Ok(_), Ok(_))))
}

/// Whether a name says that its layer comes first (-1) or last (1).
fn place(name: &str) -> i8 {
    let has = |words: &[&str]| {
        name.to_lowercase().split(|c: char| !c.is_alphabetic()).any(|word| words.contains(&word))
    };
    i8::from(has(&LAST)) - i8::from(has(&FIRST))
}

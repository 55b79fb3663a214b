//! The simplifications that several targets share.

/// A list with a run of its items left out: each half first, then each quarter, down to each item.
pub(crate) fn shorter_lists<T: Clone>(items: &[T]) -> impl Iterator<Item = Vec<T>> {
    let first = (!items.is_empty()).then(|| items.len().div_ceil(2));
    let lengths = std::iter::successors(first, |length| (*length > 1).then(|| length.div_ceil(2)));
    lengths.flat_map(move |length| {
        let without = move |start: usize| [&items[..start], &items[items.len().min(start + length)..]].concat();
        (0..items.len()).step_by(length).map(without)
    })
}

/// A list with one of its items replaced by a simpler one.
pub(crate) fn simpler_items<T: Clone>(items: &[T], simpler: impl Fn(&T) -> Vec<T>) -> impl Iterator<Item = Vec<T>> {
    items.iter().enumerate().flat_map(move |(index, item)| {
        simpler(item).into_iter().map(move |item| [&items[..index], &[item], &items[index + 1..]].concat())
    })
}

/// A few numbers from `least` up to just below this one.
pub(crate) fn smaller_numbers(number: u64, least: u64) -> impl Iterator<Item = u64> {
    let mut numbers = vec![least, number / 2, number.saturating_sub(1)];
    numbers.retain(|smaller| (least..number).contains(smaller));
    numbers.dedup();
    numbers.into_iter()
}

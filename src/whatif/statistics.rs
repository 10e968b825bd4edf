//! What is usual among recorded times, and how far they stray from it.

use crate::traffic::Micros;

/// The middle one, or the greater of two.
pub(super) fn median_of(mut values: Vec<u64>) -> Option<u64> {
    let middle = values.len().checked_sub(1)?.div_ceil(2);
    Some(*values.select_nth_unstable(middle).1)
}

pub(super) fn median(times: impl Iterator<Item = Micros>) -> Option<Micros> {
    median_of(times.map(|time| time.0).collect()).map(Micros)
}

/// How far times lie from their median, on average.
pub(super) fn scatter(times: impl Iterator<Item = Micros> + Clone) -> f64 {
    let middle = median(times.clone()).unwrap_or_default();
    let (sum, count) = times.fold((0.0, 0.0), |(sum, count), time| {
        (sum + time.0.abs_diff(middle.0) as f64, count + 1.0)
    });
    sum / f64::max(count, 1.0)
}

//! Serialises a histogram as pairs of a value and its count, for `#[serde(with)]`.

use hdrhistogram::Histogram;
use serde::{Deserialize, Deserializer, Serializer};

/// An empty histogram with a precision of 1% and no upper bound.
pub fn growing() -> Histogram<u64> {
    Histogram::new(2).expect("the precision is valid")
}

pub fn serialize<S: Serializer>(histogram: &Histogram<u64>, out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(
        histogram
            .iter_recorded()
            .map(|bucket| (histogram.lowest_equivalent(bucket.value_iterated_to()), bucket.count_at_value())),
    )
}

pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Histogram<u64>, D::Error> {
    let mut histogram = growing();
    Vec::<(u64, u64)>::deserialize(input)?.into_iter().for_each(|(value, count)| _ = histogram.record_n(value, count));
    Ok(histogram)
}

//! A histogram as its values, each with its count, for `#[serde(with)]`.

use hdrhistogram::Histogram;
use serde::{Deserialize, Deserializer, Serializer};

/// Within 1%, and without an upper bound.
pub fn growing() -> Histogram<u64> {
    Histogram::new(2).expect("the precision is valid")
}

pub fn serialize<S: Serializer>(histogram: &Histogram<u64>, out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(
        histogram
            .iter_recorded()
            .map(|own| (histogram.lowest_equivalent(own.value_iterated_to()), own.count_at_value())),
    )
}

pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Histogram<u64>, D::Error> {
    let mut histogram = growing();
    Vec::<(u64, u64)>::deserialize(input)?.into_iter().for_each(|(value, count)| _ = histogram.record_n(value, count));
    Ok(histogram)
}

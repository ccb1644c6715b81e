//! The kernels. `docs/warehouse.md` defines each.

use super::feature::{Feature, Lists};
use crate::base::random::mix;
use crate::lang::expr::{Borders, Kernel};

/// A small positive bound that keeps logarithms finite.
const EPSILON: f32 = 1e-6;
const MAX_ONE_HOT_VALUES: usize = 1 << 28;

type Apply = Box<dyn Fn(Feature) -> Result<Feature, String>>;

fn on_floats(map: impl Fn(f32) -> f32 + Copy + 'static) -> Apply {
    Box::new(move |feature| Ok(Feature::Floats(feature.into_floats().map(map))))
}

/// The function for any kernel but `intersect`, which takes two features.
pub fn of(kernel: &Kernel) -> Apply {
    match *kernel {
        Kernel::Bucketize(ref borders) => {
            let borders: Vec<f32> = match borders {
                Borders::Even(count) => (0..*count).map(|index| (index as f64 / (count - 1) as f64) as f32).collect(),
                Borders::Listed(listed) => listed.iter().map(|border| border.to_f64() as f32).collect(),
            };
            let bucket = move |value: f32| borders.partition_point(|border| *border < value) as i64;
            Box::new(move |feature| Ok(Feature::Ids(feature.into_floats().map(&bucket))))
        }
        Kernel::Hash { buckets, salt } => Box::new(move |feature| {
            Ok(Feature::Ids(feature.into_ids().map(|id| (mix(id as u64 ^ salt) % buckets) as i64)))
        }),
        Kernel::First(count) => Box::new(move |feature| {
            Ok(match feature {
                Feature::Floats(floats) => Feature::Floats(first(&floats, count)),
                Feature::Ids(ids) => Feature::Ids(first(&ids, count)),
            })
        }),
        Kernel::Ngram(length) => Box::new(move |feature| {
            let join = |window: &[i64]| window.iter().fold(0, |sum, id| mix(sum ^ *id as u64)) as i64;
            Ok(Feature::Ids(
                feature.into_ids().map_rows(|_, row, out| out.extend(row.windows(length as usize).map(join))),
            ))
        }),
        Kernel::BoxCox(lambda) if lambda.is_zero() => on_floats(|value| value.max(EPSILON).ln()),
        Kernel::BoxCox(lambda) => {
            let lambda = lambda.to_f64() as f32;
            on_floats(move |value| (value.max(EPSILON).powf(lambda) - 1.0) / lambda)
        }
        Kernel::Logit => on_floats(|value| {
            let share = value.clamp(EPSILON, 1.0 - EPSILON);
            (share / (1.0 - share)).ln()
        }),
        Kernel::Clamp(low, high) => {
            let (low, high) = (low.to_f64() as f32, high.to_f64() as f32);
            on_floats(move |value| value.clamp(low, high))
        }
        Kernel::OneHot(classes) => Box::new(move |feature| one_hot(feature.into_ids(), classes as usize)),
        Kernel::Intersect(_) => unreachable!("it has a function of its own"),
    }
}

fn first<T: Copy>(lists: &Lists<T>, count: u64) -> Lists<T> {
    lists.map_rows(|_, row, out| out.extend_from_slice(&row[..row.len().min(count as usize)]))
}

fn one_hot(ids: Lists<i64>, classes: usize) -> Result<Feature, String> {
    if ids.values.len() * classes > MAX_ONE_HOT_VALUES {
        return Err(format!("`one_hot({classes})` would make over 1 GiB of one column's batch; put `first` before it"));
    }
    let mut values = vec![0.0; ids.values.len() * classes];
    for (hot, id) in values.chunks_exact_mut(classes).zip(&ids.values) {
        hot[id.rem_euclid(classes as i64) as usize] = 1.0;
    }
    Ok(Feature::Floats(Lists { offsets: ids.offsets.iter().map(|offset| offset * classes).collect(), values }))
}

pub fn intersect(feature: Feature, other: &Lists<i64>) -> Feature {
    let mut sorted = Vec::new();
    Feature::Ids(feature.into_ids().map_rows(|number, row, out| {
        sorted.clear();
        sorted.extend_from_slice(&other.values[other.offsets[number]..other.offsets[number + 1]]);
        sorted.sort_unstable();
        out.extend(row.iter().filter(|id| sorted.binary_search(id).is_ok()));
    }))
}

//! Small statistics, and the round numbers that people choose for a batch or a buffer.

/// Of two middle values, this is the larger. NaNs are left out.
pub fn median<T: PartialOrd + Copy>(values: impl IntoIterator<Item = T>) -> Option<T> {
    let mut values: Vec<T> = values.into_iter().filter(|value| value.partial_cmp(value).is_some()).collect();
    values.sort_unstable_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
    values.get(values.len() / 2).copied()
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

/// The share of the values that are within a quarter of their median. It is 0 if the median is 0.
pub fn regularity(values: &[f64]) -> f64 {
    share_near_median(values, 0.25)
}

/// The share of the values that differ from their median by at most `tolerance` of it.
pub fn share_near_median(values: &[f64], tolerance: f64) -> f64 {
    let Some(middle) = median(values.iter().copied()).filter(|&middle| middle > 0.0) else { return 0.0 };
    let close = values.iter().filter(|&&value| (value - middle).abs() <= middle * tolerance).count();
    close as f64 / values.len() as f64
}

/// The value below which `share` of the weight lies, for pairs of a value and its weight.
pub fn weighted_quantile(values: impl IntoIterator<Item = (f64, f64)>, share: f64) -> Option<f64> {
    let mut values: Vec<(f64, f64)> = values.into_iter().collect();
    values.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let mut left = share * values.iter().map(|(_, weight)| weight).sum::<f64>();
    let reached = values.iter().find(|(_, weight)| {
        left -= weight;
        left < 0.0
    });
    reached.or(values.last()).map(|(value, _)| *value)
}

/// The line that fits the points best, as its value at 0 and its slope. The slope is 0 if all points have one `x`.
pub fn fit_line(points: &[(f64, f64)]) -> (f64, f64) {
    let mean = |of: fn(&(f64, f64)) -> f64| points.iter().map(of).sum::<f64>() / points.len().max(1) as f64;
    let mean_x = mean(|(x, _)| *x);
    let mean_y = mean(|(_, y)| *y);
    let spread: f64 = points.iter().map(|(x, _)| (x - mean_x).powi(2)).sum();
    let covariance: f64 = points.iter().map(|(x, y)| (x - mean_x) * (y - mean_y)).sum();
    let slope = if spread > 0.0 { covariance / spread } else { 0.0 };
    (mean_y - slope * mean_x, slope)
}

/// Whether two numbers differ by at most `tolerance` times the larger number.
pub fn is_near(a: f64, b: f64, tolerance: f64) -> bool {
    (a - b).abs() <= tolerance * a.max(b)
}

/// The roundest whole number within `tolerance` times `value` of it, such as 1000 for 993, or 64 for 63. It is at least 1.
pub fn roundest(value: f64, tolerance: f64) -> u64 {
    let decimal_units = (0..15).flat_map(|power| [5.0, 10.0].map(|digit| digit * 10f64.powi(power)));
    let units = (1..48).map(|power| 2f64.powi(power)).chain(decimal_units);
    let distance = |multiple: f64| (multiple - value).abs() / (tolerance * value).max(f64::MIN_POSITIVE);
    let near =
        units.map(|unit| (unit, (value / unit).round() * unit)).filter(|(_, multiple)| distance(*multiple) <= 1.0);
    // Of two numbers that are about equally round, such as 500 and 512, the nearer one wins.
    let merit = |(unit, multiple): &(f64, f64)| unit.ln() - distance(*multiple);
    let best = near.max_by(|a, b| merit(a).total_cmp(&merit(b))).map_or(value.round(), |(_, multiple)| multiple);
    (best as u64).max(1)
}

/// The share of the items for which `is_so` holds. It is 0 if there are no items.
pub fn share_of<T>(items: impl IntoIterator<Item = T>, mut is_so: impl FnMut(T) -> bool) -> f64 {
    let (matching, all) =
        items.into_iter().fold((0, 0), |(matching, all), item| (matching + u64::from(is_so(item)), all + 1));
    matching as f64 / f64::max(all as f64, 1.0)
}

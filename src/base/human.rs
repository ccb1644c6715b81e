//! Formats numbers for people. The text is rounded, so it is only for display.

/// `1234567` as `1,234,567`.
pub fn count(value: impl Into<u128>) -> String {
    grouped(&value.into().to_string(), ',')
}

/// Digits in groups of three.
pub fn grouped(digits: &str, separator: char) -> String {
    let mut text = String::new();
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(separator);
        }
        text.push(digit);
    }
    text
}

/// `1 file`, `2 files`.
pub fn counted(value: impl Into<u128>, noun: &str) -> String {
    let value = value.into();
    let plural = if noun.ends_with("batch") { "es" } else { "s" };
    format!("{} {noun}{}", count(value), if value == 1 { "" } else { plural })
}

/// Three significant digits, or a whole number from 100 on.
pub fn figure(value: f64) -> String {
    if value >= 99.95 {
        return count(value.round() as u128);
    }
    if value <= 0.0 {
        return "0".into();
    }
    let decimals = (2.0 - value.log10().floor()).min(9.0) as usize;
    let text = format!("{value:.decimals$}");
    text.trim_end_matches('0').trim_end_matches('.').into()
}

fn scaled(mut value: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        value /= 1000.0;
        unit += 1;
    }
    format!("{} {}", figure(value), units[unit])
}

/// Decimal units, as storage is sold: `33.6 MB`.
pub fn bytes(value: f64) -> String {
    scaled(value, &["B", "kB", "MB", "GB", "TB", "PB", "EB", "ZB"])
}

/// A request or buffer size: exact where a short spelling exists, such as `4 KiB` or `47,008 B`.
pub fn size(value: u64) -> String {
    for (unit, shift) in [("GiB", 30), ("MiB", 20), ("KiB", 10)] {
        if value.trailing_zeros() >= shift && (1..1024).contains(&(value >> shift)) {
            return format!("{} {unit}", value >> shift);
        }
    }
    if value < 100_000 && !value.is_multiple_of(1000) {
        return format!("{} B", count(value));
    }
    bytes(value as f64)
}

pub fn bandwidth(bytes_per_second: f64) -> String {
    format!("{}/s", bytes(bytes_per_second))
}

/// `1.64 million`, or the plain figure below a million.
pub fn large(value: f64) -> String {
    if value < 999_999.5 {
        return figure(value);
    }
    scaled(value / 1e6, &["million", "billion", "trillion"])
}

pub fn seconds(value: f64) -> String {
    match value {
        0.0 => "0 s".into(),
        ..120.0 => scaled(value * 1e9, &["ns", "µs", "ms", "s"]),
        ..7200.0 => format!("{} min", figure(value / 60.0)),
        _ => format!("{} h", figure(value / 3600.0)),
    }
}

/// Rounds down, so that a figure just under a floor never reads as the floor.
pub fn percent(ratio: f64) -> String {
    if ratio > 0.0 && ratio < 0.001 {
        return "<0.1%".into();
    }
    format!("{}%", (ratio * 1000.0 + 1e-9).floor() / 10.0)
}

/// `a`, `a or b`, `a, b or c`.
pub fn series(items: impl IntoIterator<Item = impl AsRef<str>>, conjunction: &str) -> String {
    let mut items: Vec<String> = items.into_iter().map(|item| item.as_ref().into()).collect();
    let last = items.pop().unwrap_or_default();
    if items.is_empty() {
        return last;
    }
    format!("{} {conjunction} {last}", items.join(", "))
}

/// Like [`series`], with each item in backticks.
pub fn quoted(items: impl IntoIterator<Item = impl AsRef<str>>, conjunction: &str) -> String {
    let items = items.into_iter().map(|item| format!("`{}`", item.as_ref()));
    series(items, conjunction)
}

/// A number of CPU cores, such as `1 core` or `0.25 cores`.
pub fn cores(value: f64) -> String {
    let number = figure(value);
    format!("{number} {}", if number == "1" { "core" } else { "cores" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_moves_up_a_unit() {
        assert_eq!(bytes(999_600.0), "1 MB");
        assert_eq!(bytes(33_554_432.0), "33.6 MB");
        assert_eq!(seconds(0.000_375), "375 µs");
        assert_eq!(large(1_638_400.0), "1.64 million");
        assert_eq!(figure(10.0), "10");
    }

    #[test]
    fn sizes_keep_their_usual_spelling() {
        assert_eq!(size(4096), "4 KiB");
        assert_eq!(size(47_008), "47,008 B");
        assert_eq!(size(2_000_000), "2 MB");
    }

    #[test]
    fn a_missed_floor_never_reads_as_met() {
        assert_eq!(percent(0.899_99), "89.9%");
        assert_eq!(percent(0.9), "90%");
    }
}

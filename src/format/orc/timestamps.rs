//! Turns the two streams of a timestamp into one stream of nanoseconds since 1970, which the library decodes as integers.
//!
//! The library's own decoder fails on the negative fractions that PyArrow writes before 1970, on years outside 1678 to
//! 2262, and on time zones such as `GMT+08:00`.

use arrow_array::temporal_conversions::as_datetime_with_timezone;
use arrow_array::timezone::Tz;
use arrow_array::types::TimestampSecondType;
use jiff::Timestamp;
use jiff::civil::{Date, date};
use jiff::tz::Offset;

use super::runs::{Runs, Signs, put_integers, zigzag};
use crate::format::Corruption;

/// ORC counts seconds from the start of 2015 in the writer's time zone. This is that moment in UTC.
const ORC_EPOCH: i64 = 1_420_070_400;
/// This many timestamps take 1 GiB.
const MAX_VALUES: usize = 1 << 27;

/// Returns `None` for UTC.
pub fn time_zone(name: &[u8]) -> Result<Option<Tz>, Corruption> {
    let name = String::from_utf8_lossy(name);
    let offset = name.strip_prefix("GMT").or(name.strip_prefix("UTC"));
    if name.is_empty() || offset == Some("") {
        return Ok(None);
    }
    let zone = offset.and_then(|offset| offset.parse().ok()).or_else(|| name.parse().ok());
    zone.map(Some).ok_or_else(|| Corruption::undecodable(format!("wlrun's decoder lacks the time zone `{name}`")))
}

/// The seconds by which a time zone's clocks are ahead of UTC at some moment.
fn offset_at(zone: Option<Tz>, seconds: i64) -> i64 {
    let Some(zone) = zone else { return 0 };
    let moment = as_datetime_with_timezone::<TimestampSecondType>(in_listed_year(seconds).unwrap_or(seconds), zone);
    moment.map_or(0, |moment| moment.fixed_offset().offset().local_minus_utc().into())
}

/// The library's time zones list summer time only until 2099. For a later moment, this gives the same moment in an
/// earlier year that has the same calendar.
fn in_listed_year(seconds: i64) -> Option<i64> {
    let new_year = Offset::UTC.to_datetime(Timestamp::from_second(seconds).ok()?).date().first_of_year();
    if new_year.year() < 2100 {
        return None;
    }
    let has_same_calendar =
        |other: &Date| other.weekday() == new_year.weekday() && other.in_leap_year() == new_year.in_leap_year();
    let earlier = (2060..2088).map(|year| date(year, 1, 1)).find(has_same_calendar)?;
    Some(seconds - new_year.duration_since(earlier).as_secs())
}

/// The values are the times on the writer's clock, as PyArrow gives them. They wrap around outside 1678 to 2262.
pub fn merge(seconds: &[u8], fractions: &[u8], is_version_2: bool, zone: Option<Tz>) -> Result<Vec<u8>, Corruption> {
    let epoch = ORC_EPOCH - offset_at(zone, ORC_EPOCH);
    let seconds = Runs::new(seconds, is_version_2, Signs::Zigzag).flatten();
    let fractions = Runs::new(fractions, is_version_2, Signs::TwosComplement).flatten();
    let value = |(seconds, fraction): (i64, i64)| {
        // The low three bits count the trailing zeros that were left out.
        let zeros = fraction as u32 & 7;
        let nanoseconds = (fraction >> 3).wrapping_mul(if zeros == 0 { 1 } else { 10_i64.pow(zeros + 1) });
        let utc = seconds.wrapping_add(epoch);
        let local = utc.wrapping_add(offset_at(zone, utc));
        // Java's writer rounds negative seconds towards zero, and leaves the fraction positive.
        let whole = local.wrapping_sub(i64::from(local < 0 && nanoseconds > 999_999));
        zigzag(whole.wrapping_mul(1_000_000_000).wrapping_add(nanoseconds))
    };
    let values: Vec<u64> = seconds.zip(fractions).map(value).take(MAX_VALUES + 1).collect();
    if values.len() > MAX_VALUES {
        return Err(Corruption::new("a column claims over 2^27 timestamps in one stripe"));
    }
    let mut merged = Vec::new();
    put_integers(&mut merged, &values);
    Ok(merged)
}

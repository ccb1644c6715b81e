//! Gives a name to each key that object_store would refuse: a key with `//`, `.`, `..` or a control character.
//!
//! The keys in a listing are escaped before object_store parses the listing, and a request's URL is turned back into the
//! key before it is sent. The key `a//b` has the name `a/␛/b`, and a tab is `␛09`. No name can leave its folder when a
//! `copy` uses it as a path.

use std::borrow::Cow;

use object_store::client::HttpRequest;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::storage::remote::fault::{Cause, Fault};
use crate::storage::remote::store::Attempt;

pub const ESCAPE: &str = "␛";
const ESCAPE_IN_URL: &str = "%E2%90%9B";
/// The characters of a key that a URL must encode, by the rules of S3's signatures.
pub const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'/');

/// Marks a request whose response is a listing.
#[derive(Clone)]
pub struct IsListing;

/// Marks a request whose URL already holds the real key.
#[derive(Clone)]
struct IsRestored;

fn is_odd(key: &str) -> bool {
    let parts = key.strip_suffix('/').unwrap_or(key);
    key.contains(ESCAPE)
        || key.contains(|char: char| char.is_ascii_control())
        || (!key.is_empty() && parts.split('/').any(|part| matches!(part, "" | "." | "..")))
}

/// The name of a key. A `/` at the end marks a folder, and stays.
pub fn escape(key: &str) -> Cow<'_, str> {
    if !is_odd(key) {
        return key.into();
    }
    let escape_char = |char: char| match char {
        '␛' => ESCAPE.repeat(2),
        _ if char.is_ascii_control() => format!("{ESCAPE}{:02X}", char as u8),
        _ => char.into(),
    };
    let escape_part = |part: &str| match part {
        "" => ESCAPE.into(),
        "." | ".." => format!("{ESCAPE}2E").repeat(part.len()),
        _ => part.chars().map(escape_char).collect::<String>(),
    };
    let (parts, end) = key.strip_suffix('/').map_or((key, ""), |parts| (parts, "/"));
    (parts.split('/').map(escape_part).collect::<Vec<_>>().join("/") + end).into()
}

/// The key that a name stands for.
pub fn unescape(name: &str) -> String {
    let mut key = String::new();
    let mut rest = name;
    while let Some((before, after)) = rest.split_once(ESCAPE) {
        key += before;
        let byte = after.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok());
        rest = if let Some(after) = after.strip_prefix(ESCAPE) {
            key += ESCAPE;
            after
        } else if let Some(byte) = byte {
            key.push(byte.into());
            &after[2..]
        } else {
            after
        };
    }
    key + rest
}

/// Escapes the keys in the XML of a listing. Returns `None` if no key needs it.
pub fn escape_listing(xml: &str) -> Option<String> {
    let mut escaped = String::new();
    let mut copied = 0;
    for open in memchr::memchr_iter(b'<', xml.as_bytes()) {
        let rest = &xml[open..];
        let Some(tag) = ["<Key>", "<Prefix>", "<Name>"].into_iter().find(|tag| rest.starts_with(tag)) else { continue };
        let text = rest[tag.len()..].split('<').next().unwrap_or_default();
        let Ok(key) = quick_xml::escape::unescape(text) else { continue };
        if is_odd(&key) {
            escaped += &xml[copied..open + tag.len()];
            escaped += &quick_xml::escape::escape(escape(&key));
            copied = open + tag.len() + text.len();
        }
    }
    (copied > 0).then(|| escaped + &xml[copied..])
}

/// Puts the real key into the URL of a request for an escaped name.
pub fn restore(request: &mut HttpRequest) -> Attempt<()> {
    if !request.uri().path().contains(ESCAPE_IN_URL) || request.extensions_mut().insert(IsRestored).is_some() {
        return Ok(());
    }
    let path = unescape(&percent_decode_str(request.uri().path()).decode_utf8_lossy());
    let unusable = |reason| {
        let message = format!("wlrun cannot use this object, because {reason}; rename it, or leave it out of the glob");
        Fault::new(Cause::Permanent, message)
    };
    if path.split('/').any(|part| matches!(part, "." | "..")) {
        return Err(unusable("its key has a part `.` or `..`, which a URL cannot hold"));
    }
    // object_store has already signed the escaped name.
    if request.headers().get("authorization").is_some_and(|value| value.as_bytes().starts_with(b"SharedKey")) {
        return Err(unusable("an Azure account key cannot sign a name with `//` or a control character"));
    }
    let query = request.uri().query().map_or(String::new(), |query| format!("?{query}"));
    let mut parts = request.uri().clone().into_parts();
    parts.path_and_query = format!("{}{query}", utf8_percent_encode(&path, ENCODED)).parse().ok();
    *request.uri_mut() = http::Uri::from_parts(parts).map_err(|_| unusable("its key is too long for a URL"))?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn every_key_has_a_name_that_the_library_takes(key in "[/.a0A␛\t]{1,8}") {
            let name = escape(&key);
            assert_eq!(unescape(&name), key);
            assert_eq!(object_store::path::Path::parse(&*name).unwrap().as_ref(), name.trim_end_matches('/'));
        }
    }
}

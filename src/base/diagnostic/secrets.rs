//! Hides the secrets in text that a user gave. Masked text keeps its length in bytes, so that spans still fit it.

use std::ops::Range;

/// A name that has one of these anywhere in it names a secret.
const FRAGMENTS: [&str; 6] = ["secret", "passw", "passphrase", "credential", "connectionstring", "authorization"];
/// A name also names a secret if one of its words is in this list, or ends in `key` or `token`.
const WORDS: [&str; 11] = ["key", "token", "keyid", "pass", "pwd", "auth", "sas", "sig", "signature", "hmac", "cookie"];
/// Every vendor names its secrets differently, so all options of a store are hidden except these.
const PUBLIC_OPTIONS: [&str; 8] = [
    "endpoint_url",
    "region",
    "storage_library",
    "uri_scheme",
    "use_ssl",
    "prefetch_window",
    "s3_force_path_style",
    "s3_max_attempts",
];
/// Words of the language, and placeholders in help.
const PUBLIC_VALUES: [&str; 4] = ["anonymous", "environment", "none", "VALUE"];
const OPTIONS: &str = "storage_options";

/// Masks the values of keys that name secrets, also in comments and on the lines that continue them, and the
/// passwords and queries of URLs.
pub fn mask_secrets(text: &str) -> String {
    let mut bytes = text.as_bytes().to_vec();
    for range in in_values(text).into_iter().chain(in_urls(text)).chain(in_hosts(text)) {
        mask(&mut bytes[range]);
    }
    String::from_utf8(bytes).expect("whole characters were masked")
}

/// Masks the secrets in a sentence, where a secret can only be in a URL or in a word such as `KEY=VALUE`.
pub fn mask_words(text: &str) -> String {
    let mask_word =
        |word: &str| if word.contains('=') || word.contains("://") { mask_secrets(word) } else { word.into() };
    text.split_inclusive([' ', '\n', '`']).map(mask_word).collect()
}

/// The words of `plain` that occur nowhere in `masked`, which is the same text with its secrets masked.
pub(super) fn hidden_words(plain: &str, masked: &str) -> Vec<String> {
    const MAX_WORDS: usize = 256;
    if plain == masked {
        return Vec::new();
    }
    let pairs = plain.bytes().zip(masked.bytes());
    let hidden: Vec<u8> = pairs.map(|(plain, masked)| if masked == b'x' { plain } else { b' ' }).collect();
    let hidden = String::from_utf8_lossy(&hidden);
    let words = hidden.split([' ', ':', '-', '.', '/', '+', '=', '@']).filter(|word| word.len() >= 4);
    words.take(MAX_WORDS).filter(|word| !masked.contains(word)).map(String::from).collect()
}

pub(super) fn mask(bytes: &mut [u8]) {
    for byte in bytes.iter_mut().filter(|byte| !byte.is_ascii_whitespace() && !b"\"'`".contains(byte)) {
        *byte = b'x';
    }
}

pub fn names_secret(name: &str) -> bool {
    let last = name.rsplit('.').next().unwrap_or(name).to_ascii_lowercase();
    let joined = last.replace(['_', '-'], "");
    let is_secret = |word: &str| WORDS.contains(&word) || WORDS[..2].iter().any(|end| word.ends_with(end));
    FRAGMENTS.iter().any(|fragment| joined.contains(fragment))
        || joined.ends_with("keyid")
        || last.split(['_', '-']).any(is_secret)
}

/// The indentation of a line, which may be commented out.
fn indentation(line: &str) -> usize {
    line.len() - line.trim_start_matches([' ', '\t', '#']).len()
}

fn in_values(text: &str) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    // The indentation of the latest secret's key, and of the store's options. Lines indented further belong to them.
    let (mut secret_depth, mut options_depth) = (None, None);
    let mut start = 0;
    for line in text.split_inclusive(['\n', '\r']) {
        let depth = indentation(line);
        if !line[depth..].trim().is_empty() {
            secret_depth =
                secret_depth.filter(|outer| depth > *outer || (depth == *outer && line[depth..].starts_with('-')));
            options_depth = options_depth.filter(|outer| depth > *outer || line.trim_start().starts_with('#'));
        }
        if secret_depth.is_some() {
            ranges.push(start + depth..start + line.len());
        } else {
            let values = secret_values(line, options_depth.is_some());
            if values.last().is_some_and(|value| value.end == line.len()) {
                secret_depth = Some(depth);
            }
            ranges.extend(values.into_iter().map(|value| start + value.start..start + value.end));
        }
        if line.contains(OPTIONS) {
            options_depth = Some(depth);
        }
        start += line.len();
    }
    ranges
}

/// The values in one line that belong to keys which name secrets.
fn secret_values(line: &str, is_in_options: bool) -> Vec<Range<usize>> {
    let is_in_name = |char: char| char.is_ascii_alphanumeric() || "_-.".contains(char);
    let options_at = line.find(OPTIONS);
    let mut values = Vec::new();
    let mut from = 0;
    while let Some(start) = line[from..].find(is_in_name).map(|at| from + at) {
        let end = line[start..].find(|char| !is_in_name(char)).map_or(line.len(), |at| start + at);
        let (name, rest) = (&line[start..end], line[end..].trim_start_matches(['"', '\'', ' ', '\t']));
        from = end;
        let value = match rest.strip_prefix([':', '=']) {
            Some(value) if !value.starts_with("//") && !value.starts_with(['=', '>']) => value,
            // A flag and its value, as in an IOR command; or a line that lacks its `=`.
            None if name.starts_with("--") && names_secret(name) => rest,
            None if start == 0 && name.contains('_') && names_secret(name) => rest,
            _ => continue,
        };
        let last = name.rsplit('.').next().unwrap_or(name);
        let is_option = (is_in_options || options_at.is_some_and(|at| at < end)) && last != OPTIONS;
        let first_word = value.trim_start().split(|char: char| !is_in_name(char)).next().unwrap_or_default();
        let is_hidden_option =
            is_option && !PUBLIC_OPTIONS.contains(&last) && !name.starts_with(|char: char| char.is_ascii_digit());
        if (names_secret(name) || is_hidden_option) && !PUBLIC_VALUES.contains(&first_word) {
            let is_in_braces = line[..start].trim_end_matches(['"', '\'', ' ']).ends_with(['{', ',']);
            let value_start = line.len() - value.len();
            from = value_start + if is_in_braces { item_len(value) } else { value.len() };
            values.push(value_start..from);
        }
    }
    values
}

/// The length of a value in braces, up to the first `,` or `}` outside quotes.
fn item_len(text: &str) -> usize {
    let mut quote = None;
    let ends = |char: char| {
        match quote {
            None if matches!(char, '"' | '\'') => quote = Some(char),
            Some(open) if open == char => quote = None,
            _ => {}
        }
        quote.is_none() && matches!(char, ',' | '}')
    };
    text.find(ends).unwrap_or(text.len())
}

/// The user and password of each URL, and its query. A password may have a `/` in it.
fn in_urls(text: &str) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    let mut done = 0;
    for start in text.match_indices("://").map(|(at, _)| at + 3) {
        if start < done {
            continue;
        }
        let rest = &text[start..];
        let rest = &rest[..rest.find(|char: char| char.is_whitespace() || "\"'`".contains(char)).unwrap_or(rest.len())];
        let authority = rest.split('/').next().unwrap_or(rest);
        let user_end = if authority.contains(':') { rest.rfind('@') } else { authority.rfind('@') };
        ranges.extend(user_end.map(|end| start..start + end));
        ranges.extend(rest.find('?').map(|at| start + at + 1..start + rest.len()));
        done = start + rest.find(',').unwrap_or(rest.len());
    }
    ranges
}

/// The user and password of each `user:password@host` that has no scheme.
fn in_hosts(text: &str) -> impl Iterator<Item = Range<usize>> {
    let is_boundary = |char: char| char.is_whitespace() || "\"'`=/@".contains(char);
    text.match_indices('@').filter_map(move |(end, _)| {
        let start = text[..end].trim_end_matches(|char| !is_boundary(char)).len();
        text[start..end].contains(':').then_some(start..end)
    })
}

/// Whether a text has a URL with a user, a password or a query.
pub fn has_secret_url(text: &str) -> bool {
    !in_urls(text).is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_hidden_in_any_style() {
        for text in [
            "AWS_SECRET_ACCESS_KEY: abc\nregion: eu\n",
            "options: {region: eu, accessKeyId: 'abc', size: 1}",
            "  # sas_token: abc\r\n  size: 1\r\n",
            "password: \n\n  abc\n  abc\nsize: 1",
            "storage_options:\n  region: eu\n  anything: abc\nsize: 1",
            "++workload.storage.storage_options.anything=abc",
            "http_s3_key=abc\nsize=1m",
            "http_s3_key abc",
            "ior --S3.secret-key abc",
            "url = \"s3://abc@bucket/path?abc\"",
        ] {
            assert_eq!(mask_secrets(text), text.replace("abc", "xxx"));
        }
        assert_eq!(mask_secrets("s3://a:b/c@bucket"), "s3://xxxxx@bucket");
        assert_eq!(mask_secrets("http_host=a:b@host"), "http_host=xxx@host");
    }

    #[test]
    fn the_language_has_no_secrets() {
        let text = "storage s { credentials = anonymous }\ntokens.files = 3\nurl = \"hdfs://host:8020/a\"";
        assert_eq!(mask_secrets(text), text);
    }
}

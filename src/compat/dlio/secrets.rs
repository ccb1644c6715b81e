//! Diagnostics quote the lines around their place, which must not show anyone's keys.

const WORDS: [&str; 4] = ["secret", "access_key", "password", "session_token"];

/// `None` unless the text is one key that names a secret, and its value.
fn hide(text: &str) -> Option<String> {
    let (key, value) = text.split_once([':', '='])?;
    let is_secret = WORDS.iter().any(|word| key.to_ascii_lowercase().contains(word)) && !key.contains(['{', '#']);
    let hidden = |char: char| if char.is_whitespace() || matches!(char, ',' | '}') { char } else { 'x' };
    is_secret.then(|| text[..=key.len()].chars().chain(value.chars().map(hidden)).collect())
}

pub fn without_secrets(text: &str) -> String {
    let in_braces = |line: &str| line.split_inclusive([',', '{']).map(|own| hide(own).unwrap_or(own.into())).collect();
    text.split_inclusive('\n').map(|line| hide(line).unwrap_or_else(|| in_braces(line))).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn secrets_are_hidden_in_any_case_and_style() {
        let text = "AWS_SECRET_ACCESS_KEY: abc\noptions: {region: eu, access_key_id: abc}\n";
        assert_eq!(super::without_secrets(text), text.replace("abc", "xxx"));
    }
}

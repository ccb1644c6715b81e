//! Says what was expected where text does not parse.

use pest::Parser as _;
use pest::error::{Error, ErrorVariant, InputLocation};

use super::tree::Expr;
use super::{Grammar, Rule};
use crate::base::diagnostic::{Code, Diagnostic, Span};
use crate::base::human;

/// Parses a `broken` item again without error recovery, to find where it goes wrong.
pub fn broken(item: &Span) -> Diagnostic {
    let rest = Span::new(&item.source, item.start, item.source.text.len());
    match Grammar::parse(Rule::strict_item, rest.text()) {
        Err(error) => failure(&rest, &error),
        Ok(_) => Diagnostic::new(Code::Syntax, "cannot read this statement").at(item, "here"),
    }
}

pub fn failure(parsed: &Span, error: &Error<Rule>) -> Diagnostic {
    let (InputLocation::Pos(offset) | InputLocation::Span((offset, _))) = error.location;
    let wanted = match &error.variant {
        ErrorVariant::ParsingError { positives, .. } => positives.as_slice(),
        ErrorVariant::CustomError { .. } => {
            let start = Span::new(&parsed.source, parsed.start, parsed.start);
            return Diagnostic::new(Code::Limit, "an expression nests too deep").at(&start, "from here on");
        }
    };
    let (mut before, mut rest) = parsed.text().split_at(offset);
    // The next statement begins where a value should, so the mistake is at the end of the previous statement.
    let lacks_value = before.trim_end().ends_with('=') && before[before.trim_end().len()..].contains('\n');
    if lacks_value {
        before = before.trim_end();
        rest = "\n";
    }
    let token = first_token(rest);
    let expected = match offset {
        0 if !wanted.contains(&Rule::wrapped) => "a field, a block, `let`, `param` or `import`".into(),
        _ if lacks_value => "a value".into(),
        _ if before.trim_end().ends_with('|') => "a stage".into(),
        _ => expectation(wanted),
    };
    let found = match token {
        "" if rest.is_empty() => "the end of the text".into(),
        "" => "the end of the line".into(),
        _ if token.contains(|char: char| {
            char.is_control() || char.is_whitespace() || matches!(char, '\u{feff}' | '\u{200b}')
        }) =>
        {
            format!("the character {}", token.escape_unicode())
        }
        _ => format!("`{token}`"),
    };
    // With nothing to underline, the last thing written shows the place better than a blank.
    let (start, end) = match (token, before.trim_end().char_indices().next_back()) {
        ("", Some((start, last))) => (start, start + last.len_utf8()),
        _ => (offset, offset + token.len()),
    };
    let span = Span::new(&parsed.source, parsed.start + start, parsed.start + end);
    let mut error = Diagnostic::new(Code::Syntax, format!("expected {expected}, found {found}"))
        .at(&span, format!("expected {expected}"));
    error.help = advice(before, rest, wanted).map(String::from);
    error
}

fn first_token(text: &str) -> &str {
    let word = text.find(|char: char| !super::tokens::is_word_char(char)).unwrap_or(text.len());
    match text.chars().next() {
        None | Some('\n' | '\r') => "",
        Some(first) => &text[..word.max(first.len_utf8())],
    }
}

fn expectation(wanted: &[Rule]) -> String {
    let any = |rules: &[Rule]| rules.iter().any(|rule| wanted.contains(rule));
    let value = any(&[Rule::expr, Rule::wrapped, Rule::argument, Rule::negate, Rule::quantity, Rule::number]);
    let phrases = [
        (value, "a value"),
        (any(&[Rule::arm]), "a pattern"),
        (!value && any(&[Rule::name, Rule::path]), "a name"),
        (!value && any(&[Rule::string]), "a path in quotes"),
        (any(&[Rule::equals]), "`=`"),
        (any(&[Rule::arrow]), "`=>`"),
        (any(&[Rule::comma]), "`,`"),
        (any(&[Rule::open_brace]), "`{`"),
        (any(&[Rule::close_brace]), "`}`"),
        (any(&[Rule::close_paren]), "`)`"),
        (any(&[Rule::close_bracket]), "`]`"),
        (any(&[Rule::close_quote]), "a closing `\"`"),
        (any(&[Rule::end, Rule::EOI]), "the end of the statement"),
    ];
    let phrases: Vec<&str> = phrases.iter().filter(|(wanted, _)| *wanted).map(|(_, phrase)| *phrase).collect();
    if phrases.is_empty() { "something else".into() } else { human::series(phrases, "or") }
}

fn advice(before: &str, rest: &str, wanted: &[Rule]) -> Option<&'static str> {
    let digit = |char: char| char.is_ascii_digit();
    Some(match rest.chars().next()? {
        '\'' | '“' | '”' | '‘' | '’' => "text goes between straight double quotes: \"like this\"",
        '\u{a0}' | '\u{202f}' | '\u{200b}' => "this only looks like a space; type a plain one instead",
        ':' if wanted.contains(&Rule::equals) => "a field is written `name = value`",
        '/' if before.is_empty() || before.ends_with('/') => "a comment starts with `#`",
        '\\' if wanted.contains(&Rule::close_quote) => "the escapes are \\\", \\\\, \\n and \\t",
        '}' if wanted.contains(&Rule::close_quote) => "write `}}` for a brace in text",
        '{' if wanted.contains(&Rule::equals) => "a block needs a name: `dataset data { ... }`",
        ',' if before.ends_with(digit) && rest[1..].starts_with(digit) => {
            "group digits with `_` and write decimals with `.`: `65_536`, `1.5`"
        }
        ',' | '=' if wanted.contains(&Rule::end) => "fields on one line are separated by `;`",
        '-' if before.ends_with(char::is_alphanumeric) => "names hold letters, digits and `_`",
        _ => return None,
    })
}

/// Reports a comma that looks like a thousands separator. `[1,024]` would be read as two numbers. So would `[2,500,
/// 2,500]`, where the space shows what was meant. `[3,224,224]` has neither a leading zero nor a space, and is three
/// numbers.
pub fn thousands_separator(items: &[Expr]) -> Option<Diagnostic> {
    let is_tight = |[left, right]: &&[Expr; 2]| left.span.source.text.get(left.span.end..right.span.start) == Some(",");
    let could_be_one = |[left, right]: &&[Expr; 2]| {
        left.span.text().ends_with(|char: char| char.is_ascii_digit())
            && right.span.text().bytes().take_while(u8::is_ascii_digit).count() == 3
    };
    let has_spaces = !items.array_windows().all(|pair| is_tight(&pair));
    let mut suspects = items.array_windows().filter(is_tight).filter(could_be_one);
    let [left, right] = suspects.find(|[_, right]| has_spaces || right.span.text().starts_with('0'))?;
    let first = left.span.text();
    let second = right.span.text();
    let error = Diagnostic::new(Code::Syntax, format!("`{first},{second}` would be read as two numbers"));
    Some(
        error
            .at(&left.span.to(&right.span), "a comma separates the items of a list")
            .help(format!("write `{first}_{second}` for one number, or `{first}, {second}` for two")),
    )
}

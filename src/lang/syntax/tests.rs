//! The formatter keeps the parse and the comments of any file, and its output is a fixed point.

use pest::Parser as _;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::tokens::{Class, tokens};
use super::{Grammar, Rule, format, parse_file};
use crate::base::diagnostic::Source;

fn formatted(text: &str) -> String {
    format(&Source::new("test.wl", text)).unwrap_or_else(|errors| panic!("{}\n{text}", errors[0].render(false)))
}

/// pest's parse of a text, without its commas.
fn parse_of(text: &str) -> Vec<(Rule, usize, String)> {
    let pairs = Grammar::parse(Rule::file, text).unwrap().flatten().filter(|pair| pair.as_rule() != Rule::comma);
    pairs
        .map(|pair| {
            let inner = pair.clone().into_inner().filter(|inner| inner.as_rule() != Rule::comma).count();
            let text = match pair.as_rule() {
                Rule::quantity | Rule::string => pair.as_str().into(),
                _ if inner == 0 => pair.as_str().split_whitespace().collect(),
                _ => String::new(),
            };
            (pair.as_rule(), inner, text)
        })
        .collect()
}

fn comments_of(text: &str) -> Vec<&str> {
    tokens(text).into_iter().filter(|token| token.class == Class::Comment).map(|token| token.text.trim_end()).collect()
}

/// Anything that may stand where a line may end.
fn gap() -> BoxedStrategy<String> {
    prop_oneof![12 => "[ ]{0,2}", 2 => "\n{1,3}\t?", 1 => "(\n{0,2} ?#[a-c,\"{é]{0,4} ?\n{1,2}){1,2}"].boxed()
}

/// Puts a gap in place of each `~`, and the parts in place of each `@`.
fn template(text: &'static str, part: BoxedStrategy<String>) -> BoxedStrategy<String> {
    let pieces = text.chars().map(|char| match char {
        '~' => gap(),
        '@' => part.clone(),
        _ => Just(char.to_string()).boxed(),
    });
    pieces.collect::<Vec<_>>().prop_map(|pieces| pieces.concat()).boxed()
}

fn any_of(texts: &[&'static str], part: &BoxedStrategy<String>) -> BoxedStrategy<String> {
    prop::strategy::Union::new(texts.iter().map(|text| template(text, part.clone()))).boxed()
}

fn file() -> BoxedStrategy<String> {
    let atom =
        prop_oneof!["x[a-z]{0,30}(\\.y)?", "[1-9]_000(\\.5)?( {0,2}(KiB|%|MB/s))?", "\"[a #é]{0,40}(\\{ x \\})?\""];
    let forms = [
        "[~]",
        "[~@~]",
        "[~@~,~@~,~@~,~]",
        "f(~)",
        "f (~@~,~to :~@~)",
        "f(~[@,@]~,)",
        "(~@~+~@~*~-~@~)",
        "(@ and ~not ~@ not  in ~@)",
        "(@~|~shard~|~take(~@~))",
        "match ~@~{~@ ~=>~@~,~_~=>~@ ~}",
        "match x {~}",
        "match x {\n@ => @\n@ => @;}",
    ];
    let expr = atom.prop_recursive(4, 24, 3, move |inner| any_of(&forms, &inner)).boxed();
    let forms = ["a.b =~@", "let  a= @ - ~@ - @", "param a = @~|~x~|~y(@)", "import\"a\"  as b"];
    let item = any_of(&forms, &expr).prop_recursive(2, 6, 3, |inner| {
        any_of(&["phase  p~{~}", "rule r for phase extends a.b {~@ ~}", "phase p {~@;~@\n~@~;}"], &inner)
    });
    any_of(&["~", "~@~", "~@\n~@;~"], &item.boxed())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn formatting_keeps_the_parse_and_is_idempotent(text in file()) {
        let mut errors = Vec::new();
        parse_file(&Source::new("test.wl", &text), &mut errors);
        prop_assume!(errors.is_empty());
        let once = formatted(&text);
        prop_assert_eq!(comments_of(&once), comments_of(&text));
        // Comments inside empty brackets are part of their text.
        let bare = |text: &str| parse_of(text).into_iter().filter(|(.., text)| !text.contains('#') || text.starts_with('"')).collect::<Vec<_>>();
        prop_assert_eq!(bare(&once), bare(&text), "{}", once);
        prop_assert_eq!(&formatted(&once), &once);
    }
}

//! Finds what kind of word may come at the cursor. It works on tokens, since the statement is half written.

use crate::lang::syntax::tokens::{Class, Token, tokens};

#[derive(Debug)]
pub enum Wanted<'a> {
    Nothing,
    /// The path of an import.
    Path,
    Statement,
    /// What follows the words so far in the head of a block or an import.
    Head(Vec<&'a str>),
    /// What follows `a.b.`.
    Member {
        path: Vec<&'a str>,
        is_value: bool,
    },
    Unit,
    Stage,
    Value {
        /// The function or stage whose argument starts here.
        callee: Option<&'a str>,
        /// Whether the cursor is at the whole value, an item of its list or an arm's value.
        is_direct: bool,
        /// The dataset that `select` chooses from.
        table: Option<&'a str>,
    },
}

pub struct Context<'a> {
    pub wanted: Wanted<'a>,
    /// Where the word being written starts.
    pub start: usize,
    /// The left side of the assignment that the cursor is in; empty for a `let` or `param`.
    pub field: Vec<&'a str>,
}

#[derive(Default)]
struct Statement<'a> {
    head: Vec<&'a str>,
    is_value: bool,
    /// Each open bracket, as the word before it and the bracket itself.
    brackets: Vec<(&'a str, &'a str)>,
    /// The name before the first `|`.
    input: Option<&'a str>,
    /// Whether a line end or a `;` has ended the statement. A following `|` continues it.
    has_ended: bool,
}

fn continues_statement(token: &Token) -> bool {
    matches!(
        token.text,
        "|" | "+" | "-" | "*" | "/" | "==" | "!=" | "<" | ">" | "<=" | ">=" | "and" | "or" | "not" | "in"
    )
}

fn statement<'a>(tokens: &[Token<'a>]) -> Statement<'a> {
    let mut current = Statement::default();
    let mut last = None::<&Token>;
    for (index, token) in tokens.iter().enumerate() {
        if current.has_ended && !matches!(token.class, Class::LineEnd | Class::Comment) {
            current = if token.text == "|" { Statement { has_ended: false, ..current } } else { Statement::default() };
        }
        let before = last.map_or("", |last| last.text);
        match (token.class, token.text) {
            (Class::Comment, _) => continue,
            (Class::LineEnd, _) | (_, ";") => {
                current.has_ended |= current.brackets.is_empty() && !last.is_some_and(continues_statement);
                continue;
            }
            // No value holds a `=`, so this is a new statement after one whose brackets were left open.
            (_, "=") if current.is_value => {
                current = Statement { head: path_before(&tokens[..index]), is_value: true, ..Statement::default() };
            }
            (_, "=") => current.is_value = true,
            (_, "(" | "[" | "{") if current.is_value => current.brackets.push((before, token.text)),
            (_, ")" | "]" | "}") if current.brackets.pop().is_some() => {}
            (_, "{" | "}") => current = Statement::default(),
            (_, "|") => current.input = current.input.or(Some(before)),
            (_, "=>") => current.input = None,
            (Class::Word | Class::Text, word) if !current.is_value => current.head.push(word),
            _ => {}
        }
        last = Some(token);
    }
    if current.has_ended { Statement::default() } else { current }
}

/// The names of the `a.b.c` that the tokens end in.
fn path_before<'a>(tokens: &[Token<'a>]) -> Vec<&'a str> {
    let mut path = Vec::new();
    let mut rest = tokens;
    while let [before @ .., Token { class: Class::Word, text, .. }] = rest {
        path.insert(0, *text);
        let [before @ .., Token { text: ".", .. }] = before else { break };
        rest = before;
    }
    path
}

/// `text` runs from the start of the file to the cursor.
pub fn context(text: &str) -> Context<'_> {
    let mut tokens = tokens(text);
    let partial = tokens.pop_if(|last| last.range.end == text.len() && last.class == Class::Word);
    let current = statement(&tokens);
    let mut start = partial.map_or(text.len(), |word| word.range.start);
    let wanted = match &tokens[..] {
        [.., Token { class: Class::Comment, .. }] => Wanted::Nothing,
        [.., Token { text: "import", .. }, string @ Token { is_unfinished: true, .. }] => {
            start = string.range.start + 1;
            Wanted::Path
        }
        [.., Token { is_unfinished: true, .. }] => Wanted::Nothing,
        [before @ .., Token { text: ".", .. }] => match path_before(before) {
            path if path.is_empty() => Wanted::Nothing,
            path => Wanted::Member { path, is_value: current.is_value || current.head.contains(&"extends") },
        },
        _ if !current.is_value && current.head.is_empty() => Wanted::Statement,
        _ if !current.is_value => Wanted::Head(current.head.clone()),
        [.., Token { class: Class::Number, .. }] => Wanted::Unit,
        _ => match tokens
            .iter()
            .rfind(|token| !matches!(token.class, Class::LineEnd | Class::Comment))
            .map_or("", |token| token.text)
        {
            "|" => Wanted::Stage,
            last => {
                let mut calls = current.brackets.iter().filter(|(_, bracket)| *bracket == "(");
                let innermost = current.brackets.last().copied().unwrap_or_default();
                Wanted::Value {
                    callee: (innermost.1 == "(" && matches!(last, "(" | ",")).then_some(innermost.0),
                    is_direct: matches!(last, "=" | "=>") || (innermost.1 == "[" && matches!(last, "[" | ",")),
                    table: if calls.any(|(name, _)| *name == "select") { current.input } else { None },
                }
            }
        },
    };
    let is_binding = matches!(current.head.first(), Some(&"let" | &"param"));
    Context { wanted, start, field: if current.is_value && !is_binding { current.head } else { Vec::new() } }
}

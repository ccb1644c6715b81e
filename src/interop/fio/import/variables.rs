//! Expands what fio expands in a value: environment variables, keywords about the machine, and products.

use crate::base::diagnostic::{Code, Diagnostic, Span};
use crate::base::host;

/// fio's own limit on the length of an option.
const MAX_VALUE_BYTES: usize = 8192;

/// Replaces each `${NAME}`, `$pagesize`, `$ncpus` and `$mb_memory` in `text`.
pub fn expand(text: &str, span: &Span) -> Result<String, Diagnostic> {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${")
        && let Some((name, later)) = after.split_once('}')
    {
        expanded += before;
        expanded += &variable(name, span)?;
        rest = later;
        if expanded.len() > MAX_VALUE_BYTES {
            return Err(Diagnostic::new(Code::Limit, "a value has more than 8,192 bytes").at(span, "this one"));
        }
    }
    expanded += rest;
    if !expanded.contains('$') {
        return Ok(expanded);
    }
    let keywords = [
        ("$pagesize", rustix::param::page_size() as u64),
        ("$ncpus", host::cores() as u64),
        ("$mb_memory", host::memory_bytes() >> 20),
    ];
    let replaced = keywords.iter().fold(expanded.clone(), |text, (word, value)| text.replace(word, &value.to_string()));
    // fio calculates a value that has a keyword.
    let calculated = if replaced == expanded { None } else { product(&replaced, |factor| factor.parse().ok()) };
    Ok(calculated.map_or(replaced, |number| number.to_string()))
}

/// fio puts nothing in place of a variable that is not set, which is seldom what the job means.
fn variable(name: &str, span: &Span) -> Result<String, Diagnostic> {
    let is_name = !name.is_empty() && !name.contains(['=', '\0']);
    is_name.then(|| std::env::var(name).ok()).flatten().ok_or_else(|| {
        Diagnostic::new(Code::MissingField, format!("`{name}` is not among the environment variables"))
            .at(span, "used here")
            .help("set it for `wlrun import`, as you would for fio")
    })
}

/// Calculates a chain of factors and divisors such as `8*1024/2`, from left to right and in whole numbers.
pub fn product(text: &str, number: impl Fn(&str) -> Option<u64>) -> Option<u64> {
    let operators = ["*"].into_iter().chain(text.matches(['*', '/']));
    operators.zip(text.split(['*', '/'])).try_fold(1u64, |result, (operator, operand)| {
        let operand = number(operand.trim())?;
        if operator == "*" { result.checked_mul(operand) } else { result.checked_div(operand) }
    })
}

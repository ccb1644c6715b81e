//! Builds the syntax tree from pest's pairs.

use std::iter::Peekable;
use std::sync::Arc;

use pest::iterators::{Pair, Pairs};

use super::tree::{Argument, Arm, Binding, Block, Call, Expr, Field, Form, Import, Item, Name, Operator, TextPart};
use super::{Rule, explain};
use crate::base::diagnostic::{Code, Diagnostic, Span, mask_secrets};

/// Operators nest in the tree, so their number bounds its depth.
const MAX_TERMS: usize = 200;

const NOT: u8 = 3;
const COMPARISON: u8 = 4;
const NEGATE: u8 = 7;

pub struct Builder<'a> {
    /// The text that was parsed; the pairs' offsets count from its start.
    parsed: &'a Span,
    errors: &'a mut Vec<Diagnostic>,
}

impl<'a> Builder<'a> {
    pub fn new(parsed: &'a Span, errors: &'a mut Vec<Diagnostic>) -> Self {
        Self { parsed, errors }
    }

    fn span(&self, pair: &Pair<Rule>) -> Span {
        let range = pair.as_span();
        let base = self.parsed.start;
        Span::new(&self.parsed.source, base + range.start(), base + range.end())
    }

    pub fn items(&mut self, pairs: Pairs<Rule>) -> Vec<Item> {
        pairs.filter_map(|pair| self.item(pair)).collect()
    }

    fn item(&mut self, pair: Pair<Rule>) -> Option<Item> {
        let span = self.span(&pair);
        match pair.as_rule() {
            Rule::block => Some(self.block(pair)),
            Rule::import => Some(self.import(pair)),
            Rule::binding | Rule::field => {
                let value = self.expr(child(&pair, Rule::expr)?);
                self.assignment(&pair, value)
            }
            Rule::broken => {
                self.errors.push(explain::broken(&span));
                let value = Expr { form: Form::Broken, span: span.clone() };
                self.assignment(&pair, value).or(Some(Item::Broken(span)))
            }
            Rule::stray_brace => {
                self.errors
                    .push(Diagnostic::new(Code::Syntax, "this `}` closes nothing").at(&span, "no block is open"));
                None
            }
            _ => None,
        }
    }

    fn assignment(&self, pair: &Pair<Rule>, value: Expr) -> Option<Item> {
        let mut path = match child(pair, Rule::path) {
            Some(path) => self.path(path),
            None => vec![self.span(&child(pair, Rule::name)?)],
        };
        let value = Arc::new(value);
        let is_param = child(pair, Rule::kw_param).is_some();
        Some(if is_param || child(pair, Rule::kw_let).is_some() {
            Item::Binding(Binding { name: path.remove(0), is_param, value })
        } else {
            Item::Field(Field { path, value })
        })
    }

    pub fn path(&self, pair: Pair<Rule>) -> Vec<Name> {
        children(&pair, Rule::name).map(|name| self.span(&name)).collect()
    }

    fn import(&mut self, pair: Pair<Rule>) -> Item {
        let string = child(&pair, Rule::string).expect("an import has a path");
        let span = self.span(&string);
        let mut path = String::new();
        for part in self.text(string) {
            match part {
                TextPart::Literal(text) => path += &text,
                TextPart::Value(value) => {
                    let error = Diagnostic::new(Code::Syntax, "an import's path cannot be computed");
                    self.errors.push(error.at(&value.span, "expected plain text"));
                    return Item::Broken(span);
                }
            }
        }
        Item::Import(Import { path, alias: child(&pair, Rule::name).map(|name| self.span(&name)), span })
    }

    fn block(&mut self, pair: Pair<Rule>) -> Item {
        let head = child(&pair, Rule::head).expect("a block has a head");
        let [kind, name] = <[Name; 2]>::try_from(self.path(head.clone())).expect("a head has two names");
        if child(&pair, Rule::unclosed).is_some() {
            let message = format!("`{} {}` is never closed", kind.text(), name.text());
            let error = Diagnostic::new(Code::Syntax, message);
            self.errors.push(error.at(&self.span(&head), "expected a `}` for this block"));
        }
        let base = child(&head, Rule::path).map(|path| self.path(path));
        let subject = child(&head, Rule::subject).map(|word| self.span(&word));
        let doc = comment_above(&kind);
        Item::Block(Arc::new(Block {
            kind,
            name,
            subject,
            base,
            span: self.span(&pair),
            items: self.items(pair.into_inner()),
            doc: doc.map(|doc| mask_secrets(&doc)),
        }))
    }

    pub fn expr(&mut self, pair: Pair<Rule>) -> Expr {
        let span = self.span(&pair);
        if pair.clone().into_inner().len() > MAX_TERMS {
            let message = format!("an expression has more than {MAX_TERMS} terms and operators");
            let error = Diagnostic::new(Code::Limit, message).at(&span, "too long");
            self.errors.push(error.help("name its parts with `let`"));
            return Expr { form: Form::Broken, span };
        }
        let mut pairs = pair.into_inner().peekable();
        let input = self.binary(&mut pairs, 0);
        let stages: Vec<Call> = pairs.map(|stage| self.call(stage)).collect();
        if stages.is_empty() {
            return input;
        }
        Expr { form: Form::Pipe(Box::new(input), stages), span }
    }

    /// Precedence climbing over operators that bind at least as tightly as `weakest`.
    fn binary(&mut self, pairs: &mut Peekable<Pairs<Rule>>, weakest: u8) -> Expr {
        let mut left = self.operand(pairs);
        let mut compared = false;
        let binds = |pair: &Pair<Rule>| pair.as_rule() == Rule::operator && operator(pair).1 >= weakest;
        while let Some(pair) = pairs.next_if(binds) {
            let (operator, strength) = operator(&pair);
            let right = self.binary(pairs, strength + 1);
            let span = left.span.to(&right.span);
            let form = if compared && strength == COMPARISON {
                let error = Diagnostic::new(Code::Syntax, "comparisons cannot be chained");
                self.errors.push(error.at(&self.span(&pair), "a second comparison").help("join them with `and`"));
                Form::Broken
            } else {
                Form::Binary(operator, Box::new(left), Box::new(right))
            };
            compared = strength == COMPARISON;
            left = Expr { form, span };
        }
        left
    }

    fn operand(&mut self, pairs: &mut Peekable<Pairs<Rule>>) -> Expr {
        let pair = pairs.next().expect("an operand follows every operator");
        let span = self.span(&pair);
        if let rule @ (Rule::negate | Rule::kw_not) = pair.as_rule() {
            let inner = Box::new(self.binary(pairs, if rule == Rule::negate { NEGATE } else { NOT }));
            let span = span.to(&inner.span);
            return Expr { form: if rule == Rule::negate { Form::Negate(inner) } else { Form::Not(inner) }, span };
        }
        let mut expr = Expr { form: self.atom(pair), span };
        while let Some(member) = pairs.next_if(|pair| pair.as_rule() == Rule::member) {
            let name = self.path(member).remove(0);
            let span = expr.span.to(&name);
            expr = Expr { form: Form::Member(Box::new(expr), name), span };
        }
        expr
    }

    fn atom(&mut self, pair: Pair<Rule>) -> Form {
        let inner = |rule| child(&pair, rule).expect("the grammar requires this part");
        match pair.as_rule() {
            Rule::quantity => Form::Quantity {
                number: self.span(&inner(Rule::number)),
                unit: child(&pair, Rule::unit).map(|unit| self.span(&unit)),
            },
            Rule::string => Form::Text(self.text(pair)),
            Rule::literal if pair.as_str() == "none" => Form::None,
            Rule::literal => Form::Bool(pair.as_str() == "true"),
            Rule::list => {
                let items: Vec<Expr> = children(&pair, Rule::wrapped).map(|item| self.expr(item)).collect();
                self.errors.extend(explain::thousands_separator(&items));
                Form::List(items)
            }
            Rule::group => self.expr(inner(Rule::wrapped)).form,
            Rule::matching => {
                let subject = Box::new(self.expr(inner(Rule::wrapped)));
                Form::Match(subject, children(&pair, Rule::arm).map(|arm| self.arm(&arm)).collect())
            }
            Rule::call => Form::Call(self.call(pair)),
            _ => Form::Name(self.span(&pair)),
        }
    }

    fn arm(&mut self, pair: &Pair<Rule>) -> Arm {
        let mut sides: Vec<Expr> = children(pair, Rule::expr).map(|side| self.expr(side)).collect();
        let value = sides.pop().expect("an arm has a value");
        Arm { pattern: sides.pop(), value }
    }

    fn call(&mut self, pair: Pair<Rule>) -> Call {
        let name = self.span(&pair.clone().into_inner().next().expect("a call starts with its name"));
        let arguments = children(&pair, Rule::arguments)
            .flat_map(|list| children(&list, Rule::argument))
            .map(|argument| Argument {
                label: child(&argument, Rule::label).map(|label| {
                    let span = self.span(&label);
                    Span { end: span.start + label.as_str().trim_end_matches([':', ' ', '\t']).len(), ..span }
                }),
                value: self.expr(child(&argument, Rule::wrapped).expect("an argument has a value")),
            })
            .collect();
        Call { span: name.to(&self.span(&pair)), name, arguments }
    }

    fn text(&mut self, pair: Pair<Rule>) -> Vec<TextPart> {
        let part = |pair: Pair<Rule>| match (pair.as_rule(), pair.as_str()) {
            (Rule::text, text) => Some(TextPart::Literal(text.into())),
            (Rule::escape, "\\n") => Some(TextPart::Literal("\n".into())),
            (Rule::escape, "\\t") => Some(TextPart::Literal("\t".into())),
            (Rule::escape, escape) => Some(TextPart::Literal(escape[1..].into())),
            _ => Some(TextPart::Value(self.expr(child(&pair, Rule::expr)?))),
        };
        pair.into_inner().filter_map(part).collect()
    }
}

pub fn children<'t>(pair: &Pair<'t, Rule>, rule: Rule) -> impl Iterator<Item = Pair<'t, Rule>> + use<'t> {
    pair.clone().into_inner().filter(move |inner| inner.as_rule() == rule)
}

fn child<'t>(pair: &Pair<'t, Rule>, rule: Rule) -> Option<Pair<'t, Rule>> {
    children(pair, rule).next()
}

/// The operator and how tightly it binds.
pub fn operator(pair: &Pair<Rule>) -> (Operator, u8) {
    match pair.as_str() {
        "or" => (Operator::Or, 1),
        "and" => (Operator::And, 2),
        "==" => (Operator::Equal, COMPARISON),
        "!=" => (Operator::NotEqual, COMPARISON),
        "<" => (Operator::Less, COMPARISON),
        "<=" => (Operator::LessOrEqual, COMPARISON),
        ">" => (Operator::Greater, COMPARISON),
        ">=" => (Operator::GreaterOrEqual, COMPARISON),
        "in" => (Operator::In, COMPARISON),
        "+" => (Operator::Add, 5),
        "-" => (Operator::Subtract, 5),
        "*" => (Operator::Multiply, 6),
        "/" => (Operator::Divide, 6),
        _ => (Operator::NotIn, COMPARISON),
    }
}

/// The comment lines directly above a declaration that starts its line.
pub fn comment_above(start: &Span) -> Option<String> {
    let before = start.source.text[..start.start].trim_end_matches([' ', '\t']).strip_suffix('\n')?;
    let mut lines: Vec<&str> =
        before.rsplit('\n').map_while(|line| line.trim().strip_prefix('#')).map(str::trim).collect();
    lines.reverse();
    (!lines.is_empty()).then(|| lines.join(" "))
}

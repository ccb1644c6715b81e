//! The syntax tree.

use std::sync::Arc;

use crate::base::diagnostic::Span;

/// An identifier; its text is the span's.
pub type Name = Span;

#[derive(Clone, Debug)]
pub enum Item {
    Import(Import),
    Binding(Binding),
    Field(Field),
    Block(Arc<Block>),
    /// Text that fits no statement. Its error has been reported.
    Broken(Span),
}

#[derive(Clone, Debug)]
pub struct Import {
    pub path: String,
    pub alias: Option<Name>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Binding {
    pub name: Name,
    pub is_param: bool,
    pub value: Arc<Expr>,
}

#[derive(Clone, Debug)]
pub struct Field {
    pub path: Vec<Name>,
    pub value: Arc<Expr>,
}

#[derive(Debug)]
pub struct Block {
    pub kind: Name,
    pub name: Name,
    /// What follows `for`.
    pub subject: Option<Name>,
    pub base: Option<Vec<Name>>,
    pub items: Vec<Item>,
    pub doc: Option<String>,
    pub span: Span,
}

#[derive(Debug)]
pub struct Expr {
    pub form: Form,
    pub span: Span,
}

#[derive(Debug)]
pub enum Form {
    Quantity {
        number: Span,
        unit: Option<Span>,
    },
    Text(Vec<TextPart>),
    Bool(bool),
    None,
    List(Vec<Expr>),
    Name(Name),
    Member(Box<Expr>, Name),
    Call(Call),
    Negate(Box<Expr>),
    Not(Box<Expr>),
    Binary(Operator, Box<Expr>, Box<Expr>),
    Match(Box<Expr>, Vec<Arm>),
    Pipe(Box<Expr>, Vec<Call>),
    /// Stands in for an expression whose error has been reported.
    Broken,
}

#[derive(Debug)]
pub enum TextPart {
    Literal(String),
    Value(Expr),
}

#[derive(Debug)]
pub struct Call {
    pub name: Name,
    pub arguments: Vec<Argument>,
    pub span: Span,
}

#[derive(Debug)]
pub struct Argument {
    pub label: Option<Name>,
    pub value: Expr,
}

#[derive(Debug)]
pub struct Arm {
    /// The pattern, or `None` for the wildcard.
    pub pattern: Option<Expr>,
    pub value: Expr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Or,
    And,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
    NotIn,
    Add,
    Subtract,
    Multiply,
    Divide,
}

impl Expr {
    /// The names of `a.b.c`, if the expression has that form.
    pub fn as_path(&self) -> Option<Vec<&Name>> {
        match &self.form {
            Form::Name(name) => Some(vec![name]),
            Form::Member(owner, name) => Some([owner.as_path()?, vec![name]].concat()),
            _ => None,
        }
    }

    pub fn children(&self) -> Vec<&Expr> {
        fn arguments(call: &Call) -> impl Iterator<Item = &Expr> {
            call.arguments.iter().map(|argument| &argument.value)
        }
        match &self.form {
            Form::Quantity { .. } | Form::Bool(_) | Form::None | Form::Name(_) | Form::Broken => Vec::new(),
            Form::Text(parts) => parts
                .iter()
                .filter_map(|part| match part {
                    TextPart::Value(value) => Some(value),
                    TextPart::Literal(_) => None,
                })
                .collect(),
            Form::List(items) => items.iter().collect(),
            Form::Member(inner, _) | Form::Negate(inner) | Form::Not(inner) => vec![inner],
            Form::Call(call) => arguments(call).collect(),
            Form::Binary(_, left, right) => vec![left, right],
            Form::Match(subject, arms) => {
                let arms = arms.iter().flat_map(|arm| arm.pattern.iter().chain([&arm.value]));
                [&**subject].into_iter().chain(arms).collect()
            }
            Form::Pipe(input, stages) => [&**input].into_iter().chain(stages.iter().flat_map(arguments)).collect(),
        }
    }
}

//! YAML as a tree with spans.

use std::collections::HashMap;

use saphyr_parser::{Event, Marker, Parser, ScalarStyle, StrInput};

use crate::base::diagnostic::{Code, Diagnostic, Span};

pub const MAX_DEPTH: usize = 32;
/// Aliases could otherwise double a document until memory runs out.
const MAX_NODES: usize = 1_000_000;

#[derive(Clone, Debug)]
pub struct Node {
    pub form: Form,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum Form {
    Null,
    Scalar(String),
    List(Vec<Node>),
    /// A mapping, whose keys are scalars.
    Map(Vec<(Node, Node)>),
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        if let Form::Scalar(text) = &self.form { Some(text) } else { None }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        let Form::Map(entries) = &self.form else { return None };
        entries.iter().find(|(name, _)| name.text() == Some(key)).map(|(_, value)| value)
    }
}

/// Parses a span that holds one document.
pub fn parse(whole: &Span) -> Result<Node, Diagnostic> {
    let indents = |(at, _): &(usize, &str)| whole.text()[..*at].trim_end_matches(' ').ends_with(['\n', ':']);
    if let Some((at, space)) = whole.text().match_indices('\u{a0}').find(indents) {
        let place = Span::new(&whole.source, whole.start + at, whole.start + at + space.len());
        return Err(syntax("this is a non-breaking space, which YAML takes for a letter", &place, "type a plain one"));
    }
    let offsets = whole.text().char_indices().map(|(offset, _)| whole.start + offset).collect();
    let mut builder =
        Builder { parser: Parser::new_from_str(whole.text()), whole, offsets, anchors: HashMap::new(), nodes: 0 };
    let mut document: Option<Node> = None;
    loop {
        match builder.next()? {
            (Event::StreamEnd, _) => return Ok(document.unwrap_or(Node { form: Form::Null, span: whole.clone() })),
            (Event::Nothing | Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
            (event, span) => match builder.node(event, span, 0)? {
                Node { form: Form::Null, .. } => {}
                second if document.is_some() => {
                    return Err(syntax("a config is one YAML document", &second.span, "a second one"));
                }
                first => document = Some(first),
            },
        }
    }
}

fn syntax(message: &str, span: &Span, label: &str) -> Diagnostic {
    Diagnostic::new(Code::Syntax, message).at(span, label)
}

struct Builder<'a> {
    parser: Parser<'a, StrInput<'a>>,
    whole: &'a Span,
    /// The byte offset of each character, since the parser counts characters.
    offsets: Vec<usize>,
    /// Each anchored node, with the number of nodes that it holds.
    anchors: HashMap<usize, (Node, usize)>,
    nodes: usize,
}

impl<'a> Builder<'a> {
    fn span(&self, start: Marker, end: Marker) -> Span {
        let [start, end] = [start, end].map(|at| self.offsets.get(at.index()).copied().unwrap_or(self.whole.end));
        Span::new(&self.whole.source, start, end.max(start))
    }

    fn next(&mut self) -> Result<(Event<'a>, Span), Diagnostic> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, self.span(span.start, span.end))),
            Some(Err(error)) => {
                let place = self.span(*error.marker(), *error.marker());
                let error = syntax(&format!("this is not YAML: {}", error.info()), &place, "here");
                let has_tabs = self.whole.text().lines().any(|line| line.trim_start_matches(' ').starts_with('\t'));
                Err(if has_tabs { error.help("YAML is indented with spaces, never tabs") } else { error })
            }
            None => Ok((Event::StreamEnd, self.whole.clone())),
        }
    }

    fn node(&mut self, event: Event, mut span: Span, depth: usize) -> Result<Node, Diagnostic> {
        let before = self.nodes;
        self.nodes += match &event {
            Event::Alias(anchor) => self.anchors.get(anchor).map_or(1, |known| known.1),
            Event::Scalar(text, ..) => 1 + text.len() / 64,
            _ => 1,
        };
        if depth > MAX_DEPTH || self.nodes > MAX_NODES {
            let message = format!("a config may nest {MAX_DEPTH} deep and hold {MAX_NODES} values");
            return Err(Diagnostic::new(Code::Limit, message).at(&span, "the limit is reached here"));
        }
        let (form, anchor) = match event {
            Event::Alias(anchor) => match self.anchors.get(&anchor) {
                Some((node, _)) if matches!(node.form, Form::Map(_)) => return Ok(node.clone()),
                Some((node, _)) => (node.form.clone(), 0),
                None => return Err(syntax("an alias cannot stand inside what it names", &span, "this one")),
            },
            Event::Scalar(text, ScalarStyle::Plain, anchor, _)
                if matches!(&*text, "" | "~" | "null" | "Null" | "NULL") =>
            {
                (Form::Null, anchor)
            }
            Event::Scalar(text, ScalarStyle::Plain, ..) if text.starts_with(['“', '‘']) => {
                return Err(syntax(
                    "these quotes are curly, and would be part of the value",
                    &span,
                    "type straight ones",
                ));
            }
            Event::Scalar(text, _, anchor, _) => (Form::Scalar(text.into()), anchor),
            Event::SequenceStart(anchor, _) => (Form::List(self.items(&mut span, depth)?), anchor),
            Event::MappingStart(anchor, _) => (Form::Map(entries(self.items(&mut span, depth)?)?), anchor),
            _ => return Err(syntax("this is not YAML", &span, "expected a value")),
        };
        let node = Node { form, span };
        if anchor > 0 {
            // Counting a copy's depth as nodes too keeps chains of aliases shallow.
            self.nodes += depth;
            self.anchors.insert(anchor, (node.clone(), self.nodes - before));
        }
        Ok(node)
    }

    /// Reads the remaining items of a collection, and widens `span` to cover them.
    fn items(&mut self, span: &mut Span, depth: usize) -> Result<Vec<Node>, Diagnostic> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd | Event::MappingEnd, _) => return Ok(items),
                (event, item_span) => {
                    span.end = span.end.max(item_span.end);
                    items.push(self.node(event, item_span, depth + 1)?);
                }
            }
        }
    }
}

/// Pairs keys with values, and takes in the maps of merge keys.
fn entries(items: Vec<Node>) -> Result<Vec<(Node, Node)>, Diagnostic> {
    let mut explicit = Vec::new();
    let mut merged = Vec::new();
    let mut seen = HashMap::new();
    let mut items = items.into_iter();
    while let (Some(key), Some(value)) = (items.next(), items.next()) {
        let text = key.text().ok_or_else(|| syntax("a key must be a word", &key.span, "not a word"))?;
        if let Some(first) = seen.insert(text.to_string(), key.span.clone()) {
            let error = Diagnostic::new(Code::Repeated, format!("`{text}` is given twice"));
            return Err(error.at(&key.span, "again here").at(&first, "first here"));
        }
        match (text, value.form) {
            ("<<", Form::Map(inherited)) => merged.extend(inherited),
            ("<<", Form::List(maps)) => {
                merged.extend(
                    maps.into_iter()
                        .flat_map(|map| if let Form::Map(inherited) = map.form { inherited } else { Vec::new() }),
                );
            }
            (_, form) => explicit.push((key, Node { form, span: value.span })),
        }
    }
    merged.retain(|(key, _)| seen.insert(key.text().unwrap_or_default().into(), key.span.clone()).is_none());
    merged.extend(explicit);
    Ok(merged)
}

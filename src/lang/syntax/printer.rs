//! Fits a document of texts and possible line breaks into a width.

const WIDTH: usize = 120;
const INDENT: usize = 2;

pub enum Piece {
    Text(String),
    Space,
    /// A line break in an open group, and otherwise nothing.
    Break,
    /// A line break where what follows needs one.
    Wrap,
    /// Ends the line, unless it has already ended.
    Line,
    BlankLine,
    /// A comment after code. It ends the line.
    TrailingComment(String),
    OnlyOpen(&'static str),
    OnlyClosed(&'static str),
    Indent(Vec<Piece>),
    /// Pieces with a hanging indent, which starts at the first line break that is directly among them.
    Hang(Vec<Piece>),
    /// Pieces that stay on one line (closed), unless `is_open` is set or they do not fit.
    Group {
        pieces: Vec<Piece>,
        is_open: bool,
    },
}

/// The width of the pieces on one line, or `None` if they need a line break.
fn flat_width(pieces: &[Piece]) -> Option<usize> {
    let width = |piece: &Piece| match piece {
        Piece::Text(text) => Some(text.chars().count()),
        Piece::OnlyClosed(text) => Some(text.len()),
        Piece::Space => Some(1),
        Piece::Break | Piece::Wrap | Piece::OnlyOpen(_) => Some(0),
        Piece::Line | Piece::BlankLine | Piece::TrailingComment(_) | Piece::Group { is_open: true, .. } => None,
        Piece::Indent(pieces) | Piece::Hang(pieces) | Piece::Group { pieces, .. } => flat_width(pieces),
    };
    pieces.iter().map(width).sum()
}

/// The width up to the first place where a line may end. `tail` is the same measure for what follows the pieces.
fn head_width(pieces: &[Piece], tail: usize) -> usize {
    fn scan(pieces: &[Piece], is_outermost: bool, width: &mut usize) -> bool {
        let mut space = 0;
        for piece in pieces {
            let text = match piece {
                Piece::Text(text) => text.as_str(),
                Piece::OnlyOpen(text) if is_outermost => text,
                Piece::OnlyOpen(_) | Piece::OnlyClosed(_) => continue,
                Piece::Space => {
                    space = 1;
                    continue;
                }
                Piece::Indent(inner) | Piece::Hang(inner) | Piece::Group { pieces: inner, .. } => {
                    *width += std::mem::take(&mut space);
                    if scan(inner, false, width) { return true } else { continue }
                }
                _ => return true,
            };
            *width += std::mem::take(&mut space) + text.chars().count();
        }
        false
    }
    let mut width = 0;
    if scan(pieces, true, &mut width) { width } else { width + tail }
}

#[derive(Default)]
struct Line {
    code: String,
    comment: Option<String>,
}

#[derive(Default)]
struct Printer {
    done: Vec<Line>,
    code: String,
    column: usize,
    wants_space: bool,
}

pub fn print(pieces: &[Piece], line_end: &str) -> String {
    let mut printer = Printer::default();
    printer.sequence(pieces, Setting { indent: 0, is_open: true, hangs: false, tail: 0 });
    printer.end_line(None);
    let mut text = String::new();
    // The trailing comments of neighbouring lines start in one column.
    for lines in printer.done.chunk_by(|a, b| a.comment.is_some() && b.comment.is_some()) {
        let width = lines.iter().map(|line| line.code.chars().count()).max().unwrap_or(0);
        for Line { code, comment } in lines {
            text += &comment.as_ref().map_or_else(|| code.clone(), |comment| format!("{code:width$}  {comment}"));
            text += line_end;
        }
    }
    text
}

#[derive(Clone, Copy)]
struct Setting {
    indent: usize,
    is_open: bool,
    hangs: bool,
    tail: usize,
}

impl Printer {
    fn end_line(&mut self, comment: Option<&String>) {
        if !self.code.is_empty() {
            self.done.push(Line { code: std::mem::take(&mut self.code), comment: comment.cloned() });
        }
    }

    fn next_column(&self, indent: usize) -> usize {
        if self.code.is_empty() { indent } else { self.column + usize::from(self.wants_space) }
    }

    fn text(&mut self, text: &str, indent: usize) {
        let start = self.next_column(indent);
        let gap = if self.code.is_empty() { indent } else { start - self.column };
        self.code.extend(std::iter::repeat_n(' ', gap));
        self.code += text;
        self.column = start + text.chars().count();
        self.wants_space = false;
    }

    /// Whether the `Wrap` before `rest` should break. Text that is too long even for a new line starts on the current
    /// line.
    fn wraps(&self, rest: &[Piece], at: Setting) -> bool {
        let end = rest.iter().position(|piece| matches!(piece, Piece::Wrap | Piece::Line | Piece::TrailingComment(_)));
        let (next, tail) = end.map_or((rest, at.tail), |end| (&rest[..end], 0));
        let here = self.next_column(at.indent);
        let below = at.indent + if at.hangs { INDENT } else { 0 };
        let whole = flat_width(next).map(|width| width + tail).filter(|width| below + width <= WIDTH);
        here + whole.unwrap_or_else(|| head_width(next, tail)) > WIDTH
    }

    fn sequence(&mut self, pieces: &[Piece], mut at: Setting) {
        for (index, piece) in pieces.iter().enumerate() {
            let rest = &pieces[index + 1..];
            let lines = self.done.len();
            let inner = || Setting { hangs: false, tail: if at.is_open { head_width(rest, at.tail) } else { 0 }, ..at };
            match piece {
                Piece::Text(text) => self.text(text, at.indent),
                Piece::OnlyOpen(text) if at.is_open => self.text(text, at.indent),
                Piece::OnlyClosed(text) if !at.is_open => self.text(text, at.indent),
                Piece::Space => self.wants_space = true,
                Piece::Break if at.is_open => self.end_line(None),
                Piece::Wrap if at.is_open && self.wraps(rest, at) => self.end_line(None),
                Piece::OnlyOpen(_) | Piece::OnlyClosed(_) | Piece::Break | Piece::Wrap => {}
                Piece::Line => self.end_line(None),
                Piece::BlankLine => {
                    self.end_line(None);
                    self.done.push(Line::default());
                }
                Piece::TrailingComment(text) => {
                    self.end_line(Some(text));
                }
                Piece::Indent(pieces) => {
                    self.sequence(pieces, Setting { indent: at.indent + INDENT, ..inner() });
                    continue;
                }
                Piece::Hang(pieces) => {
                    self.sequence(pieces, Setting { hangs: true, ..inner() });
                    continue;
                }
                Piece::Group { pieces, is_open } => {
                    let inner = inner();
                    let fits = |width| self.next_column(at.indent) + width + inner.tail <= WIDTH;
                    let is_open = at.is_open && (*is_open || !flat_width(pieces).is_some_and(fits));
                    self.sequence(pieces, Setting { is_open, ..inner });
                    continue;
                }
            }
            if at.hangs && self.done.len() > lines {
                at.indent += INDENT;
                at.hangs = false;
            }
        }
    }
}

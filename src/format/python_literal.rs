//! Parses the Python literal that is the header of a NumPy array.

const MAX_DEPTH: usize = 32;

#[derive(Debug, PartialEq)]
pub enum Literal<'a> {
    /// A string, whose escapes are not interpreted.
    Text(&'a [u8]),
    Number(u64),
    Bool(bool),
    Tuple(Vec<Literal<'a>>),
    List(Vec<Literal<'a>>),
    Dict(Vec<(Literal<'a>, Literal<'a>)>),
}

/// Gives `None` unless `text` is one literal, with nothing but white space around it.
pub fn parse(text: &[u8]) -> Option<Literal<'_>> {
    let mut parser = Parser(text);
    let literal = parser.literal(0)?;
    parser.0.trim_ascii().is_empty().then_some(literal)
}

struct Parser<'a>(&'a [u8]);

impl<'a> Parser<'a> {
    /// Consumes `token` if it comes next.
    fn eat(&mut self, token: &str) -> bool {
        self.0 = self.0.trim_ascii_start();
        self.0.strip_prefix(token.as_bytes()).map(|rest| self.0 = rest).is_some()
    }

    fn literal(&mut self, depth: usize) -> Option<Literal<'a>> {
        if depth > MAX_DEPTH {
            return None;
        }
        let inner = |parser: &mut Self| parser.literal(depth + 1);
        if self.eat("(") {
            let (mut items, ends_in_comma) = self.items(")", inner)?;
            // Without a comma, parentheses only group.
            if items.len() == 1 && !ends_in_comma { items.pop() } else { Some(Literal::Tuple(items)) }
        } else if self.eat("[") {
            Some(Literal::List(self.items("]", inner)?.0))
        } else if self.eat("{") {
            let entry = |parser: &mut Self| {
                let key = inner(parser)?;
                if parser.eat(":") { Some((key, inner(parser)?)) } else { None }
            };
            Some(Literal::Dict(self.items("}", entry)?.0))
        } else if self.eat("True") {
            Some(Literal::Bool(true))
        } else if self.eat("False") {
            Some(Literal::Bool(false))
        } else if self.0.first()?.is_ascii_digit() {
            self.number()
        } else {
            self.text()
        }
    }

    /// Reads items up to `end`, and tells whether a comma follows the last one.
    fn items<T>(&mut self, end: &str, item: impl Fn(&mut Self) -> Option<T>) -> Option<(Vec<T>, bool)> {
        let mut items = Vec::new();
        while !self.eat(end) {
            items.push(item(self)?);
            if !self.eat(",") {
                return self.eat(end).then_some((items, false));
            }
        }
        Some((items, true))
    }

    fn number(&mut self) -> Option<Literal<'a>> {
        let digits = self.0.split_off(..self.0.iter().take_while(|byte| byte.is_ascii_digit()).count())?;
        // Python 2 writes `L` after a long integer.
        self.eat("L");
        if digits.len() > 1 && digits[0] == b'0' {
            return None;
        }
        str::from_utf8(digits).ok()?.parse().ok().map(Literal::Number)
    }

    fn text(&mut self) -> Option<Literal<'a>> {
        // Python 2 writes `u` before a Unicode string.
        self.0 = self.0.strip_prefix(b"u").unwrap_or(self.0);
        let quote = *self.0.split_off_first().filter(|quote| b"'\"".contains(quote))?;
        let mut len = 0;
        while *self.0.get(len).filter(|byte| !b"\0\n".contains(byte))? != quote {
            len += if self.0[len] == b'\\' { 2 } else { 1 };
        }
        self.0.split_off(..=len).map(|quoted| Literal::Text(&quoted[..len]))
    }
}

//! Headings with labelled rows under them.

use console::Style;

const LABEL_WIDTH: usize = 11;
const WIDTH: usize = 100;

pub struct Page {
    text: String,
    colour: bool,
}

impl Page {
    pub fn new(colour: bool) -> Self {
        Self { text: String::new(), colour }
    }

    pub fn styled(&self, style: Style, text: &str) -> String {
        style.force_styling(self.colour).apply_to(text).to_string()
    }

    pub fn strong(&self, text: &str) -> String {
        self.styled(Style::new().bold(), text)
    }

    /// Starts a section: `title · fact · fact`.
    pub fn heading(&mut self, title: &str, facts: &[String]) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
        let parts: Vec<String> = [self.strong(title)].into_iter().chain(facts.iter().cloned()).collect();
        self.text += &(parts.join(" · ") + "\n");
    }

    /// Starts a section with a sentence, which is wrapped if it is long.
    pub fn sentence(&mut self, text: &str) {
        self.heading(&fill(text, wrapping()), &[]);
    }

    /// A row that is wrapped if it is long. An empty label continues the row above.
    pub fn row(&mut self, label: &str, text: impl AsRef<str>) {
        self.wrapped(self.styled(Style::new().dim(), &format!("{label:LABEL_WIDTH$}")), text.as_ref());
    }

    /// How much text a row holds before it wraps.
    pub const ROW_WIDTH: usize = WIDTH - LABEL_WIDTH - 3;

    pub fn warning(&mut self, text: &str) {
        self.wrapped(self.styled(Style::new().yellow().bold(), &format!("{:LABEL_WIDTH$}", "warning")), text);
    }

    fn wrapped(&mut self, label: String, text: &str) {
        let first = format!("  {label} ");
        let rest = " ".repeat(LABEL_WIDTH + 3);
        let options = wrapping().initial_indent(&first).subsequent_indent(&rest);
        self.text += &(fill(text, options) + "\n");
    }

    pub fn finish(self) -> String {
        self.text
    }
}

/// Wraps text. A `--set` stays on one line with its value, so that it can be copied.
fn fill(text: &str, options: textwrap::Options) -> String {
    const JOINED: &str = "--set\u{a0}";
    textwrap::fill(&text.replace("--set ", JOINED), options).replace(JOINED, "--set ")
}

fn wrapping() -> textwrap::Options<'static> {
    textwrap::Options::new(WIDTH)
        .break_words(false)
        .word_separator(textwrap::WordSeparator::AsciiSpace)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
}

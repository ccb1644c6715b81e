//! One self-contained page. Everything passes through the template, which escapes it.

mod chart;
mod fit;
mod job;
mod job_plots;
mod over_time;
mod overview;
mod phases;
mod plots;
mod run;
mod search;
mod several;
mod summary;
mod tone;

use askama::Template;

pub use fit::job_comparison;
pub use job::job;
pub use overview::overview;
pub use run::run;
pub use search::{minimum, search};
pub use several::{comparison, series, sweep};
pub use summary::Entry;

use super::table::{Table, Tone};
use chart::{Chart, Shape};

/// A table lists at most this many hosts one by one.
const MAX_LISTED_HOSTS: usize = 32;

#[derive(Template)]
#[template(path = "page.html", config = "src/report/html/askama.toml")]
struct Document {
    title: String,
    facts: Vec<String>,
    is_simulated: bool,
    /// The main sentence of the page. Here and in `Part::Text`, backticks mark code.
    verdict: String,
    tone: Tone,
    sections: Vec<Section>,
}

struct Section {
    title: String,
    facts: Vec<String>,
    parts: Vec<Part>,
    /// Whether the section starts on a new sheet when it is printed.
    starts_page: bool,
}

enum Part {
    Text(String, Tone),
    /// A sentence of a summary, which stands out from other text.
    Claim(String, Tone),
    /// Rows of a label and a text.
    Facts(Vec<(&'static str, String)>),
    Tiles(Vec<Tile>),
    Table(Table),
    Charts(Vec<Chart>),
    Source(String),
}

struct Tile {
    name: &'static str,
    value: String,
    aside: String,
    tone: Tone,
}

impl Document {
    fn style(&self) -> &'static str {
        include_str!("style.css")
    }

    fn version(&self) -> &'static str {
        env!("CARGO_PKG_VERSION")
    }
}

impl Section {
    fn new(title: &str, parts: Vec<Part>) -> Self {
        Self { title: title.into(), facts: Vec::new(), parts, starts_page: false }
    }
}

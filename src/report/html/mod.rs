//! One self-contained page. Everything passes through the template, which escapes it.

mod chart;
mod fit;
mod job;
mod job_plots;
mod plots;
mod run;
mod search;
mod several;
mod tone;

use askama::Template;

pub use fit::job_comparison;
pub use job::job;
pub use run::run;
pub use search::{minimum, search};
pub use several::{comparison, series, sweep};

use super::table::{Table, Tone};
use chart::{Chart, Shape};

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
}

enum Part {
    Text(String, Tone),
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
        Self { title: title.into(), facts: Vec::new(), parts }
    }
}

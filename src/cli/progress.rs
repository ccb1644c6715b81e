//! The progress bar. indicatif draws it only on a terminal.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use wlrun::{Progress, text};

const RESOLUTION: f64 = 100_000.0;
/// The rate that is shown is averaged over this much of the recent past.
const RATE_WINDOW: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Bar {
    current: Option<(String, ProgressBar)>,
    recent: VecDeque<(Instant, u64)>,
}

/// A callback that shows a bar. The bar is cleared when the callback is dropped.
pub fn bar() -> impl FnMut(&Progress) {
    let mut bar = Bar::default();
    move |progress| bar.show(progress)
}

impl Bar {
    pub fn show(&mut self, progress: &Progress) {
        if self.current.take_if(|(activity, _)| *activity != progress.activity).is_some() {
            self.recent.clear();
        }
        let (_, bar) = self.current.get_or_insert_with(|| (progress.activity.clone(), new_bar(&progress.activity)));
        let now = Instant::now();
        self.recent.retain(|(time, _)| now - *time < RATE_WINDOW);
        let rate = match self.recent.front() {
            Some((time, bytes)) if progress.bytes > 0 => {
                let bytes_per_second = progress.bytes.saturating_sub(*bytes) as f64 / (now - *time).as_secs_f64();
                format!(" · {}", text::bandwidth(bytes_per_second))
            }
            _ => String::new(),
        };
        self.recent.push_back((now, progress.bytes));
        bar.set_message(format!("{}{rate}", progress.detail));
        bar.set_position((progress.fraction.unwrap_or(0.0) * RESOLUTION) as u64);
    }
}

fn new_bar(activity: &str) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix:.bold} [{bar:20}] {percent:>3}% · {eta} left · {wide_msg}");
    ProgressBar::new(RESOLUTION as u64)
        .with_style(style.expect("the template is valid").progress_chars("=> "))
        .with_prefix(activity.to_owned())
        .with_finish(ProgressFinish::AndClear)
}

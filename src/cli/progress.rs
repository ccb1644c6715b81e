//! Shows how far a command has come: as a bar on a terminal, and otherwise as a line now and then.

use std::collections::VecDeque;
use std::io::IsTerminal;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use wlrun::{Progress, text};

use super::output;

const RESOLUTION: f64 = 100_000.0;
/// The rate of an activity without live records is averaged over this much of the recent past.
const RATE_WINDOW: Duration = Duration::from_secs(2);
const LINE_INTERVAL: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// SIGUSR1 sets this flag.
pub static IS_STATE_WANTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
/// The current activity. The thread that prints status lines reads it.
static CURRENT: Mutex<Option<Activity>> = Mutex::new(None);

struct Activity {
    progress: Progress,
    /// indicatif draws the bar only on a terminal.
    bar: ProgressBar,
    recent: VecDeque<(Instant, u64)>,
}

fn current() -> MutexGuard<'static, Option<Activity>> {
    CURRENT.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The bar is cleared when this is dropped.
pub struct Bar;

impl Drop for Bar {
    fn drop(&mut self) {
        self.clear();
    }
}

/// A callback that shows a bar. The bar is cleared when the callback is dropped.
pub fn bar() -> impl FnMut(&Progress) {
    let bar = Bar;
    move |progress| bar.show(progress)
}

impl Bar {
    pub fn clear(&self) {
        *current() = None;
    }

    pub fn show(&self, progress: &Progress) {
        let mut current = current();
        current.take_if(|current| current.progress.activity != progress.activity);
        let activity = current.get_or_insert_with(|| Activity::new(progress));
        let now = Instant::now();
        activity.recent.retain(|(time, _)| now - *time < RATE_WINDOW);
        activity.recent.push_back((now, progress.bytes));
        activity.progress.clone_from(progress);
        let figures: String = activity.figures().iter().map(|line| format!("\n  {line}")).collect();
        activity.bar.set_message(progress.detail.clone() + &figures);
        activity.bar.set_position((progress.fraction.unwrap_or(0.0) * RESOLUTION) as u64);
    }
}

impl Activity {
    fn new(progress: &Progress) -> Self {
        let style = ProgressStyle::with_template("{prefix:.bold} [{bar:20}] {percent:>3}% · {eta} left · {msg}");
        let bar = ProgressBar::new(RESOLUTION as u64)
            .with_style(style.expect("the template is valid").progress_chars("=> "))
            .with_prefix(progress.activity.clone())
            .with_finish(ProgressFinish::AndClear);
        Self { progress: progress.clone(), bar, recent: VecDeque::new() }
    }

    /// The figures of each phase that is running, or else the activity's rate.
    fn figures(&self) -> Vec<String> {
        match (&self.progress.live[..], self.recent.front().zip(self.recent.back())) {
            ([], Some(((first, before), (last, bytes)))) if *bytes > 0 && last > first => {
                vec![text::bandwidth(bytes.saturating_sub(*before) as f64 / (*last - *first).as_secs_f64())]
            }
            ([only], _) if self.progress.activity.ends_with(&only.phase) => vec![only.to_text()],
            (records, _) => records.iter().map(|record| format!("{}: {}", record.phase, record.to_text())).collect(),
        }
    }

    fn status(&self) -> String {
        let Progress { activity, fraction, detail, .. } = &self.progress;
        let percent = fraction.map_or(String::new(), |fraction| format!(" {}%", (fraction * 100.0) as u8));
        let parts = [format!("{activity}{percent}"), detail.clone()].into_iter().chain(self.figures());
        parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" · ")
    }
}

/// From here on, prints the state on SIGUSR1, and every 10 s if stderr is no terminal.
pub fn start_status_lines() {
    let start = Instant::now();
    let has_bar = std::io::stderr().is_terminal();
    let print_lines = move || {
        let mut next_line = LINE_INTERVAL;
        loop {
            std::thread::sleep(POLL_INTERVAL);
            let elapsed = start.elapsed();
            let is_due = !has_bar && elapsed >= next_line;
            if is_due {
                next_line = Duration::from_secs(elapsed.as_secs()) + LINE_INTERVAL;
            }
            if IS_STATE_WANTED.swap(false, Relaxed) || is_due {
                print_status(elapsed.as_secs());
            }
        }
    };
    _ = std::thread::Builder::new().name("wlrun-status".into()).spawn(print_lines);
}

fn print_status(seconds: u64) {
    let clock = format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    let shown = current().as_ref().map(|activity| (activity.status(), activity.bar.clone()));
    let (status, bar) = shown.unwrap_or_else(|| ("working".into(), ProgressBar::hidden()));
    // A pipe that nobody reads must hold up only this thread, so the line is printed without any lock.
    let print = || output::note(&format!("[{clock}] {status}\n"));
    if bar.is_hidden() { print() } else { bar.suspend(print) }
}

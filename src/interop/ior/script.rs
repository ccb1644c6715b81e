//! Reads the tests of a script of IOR's, which lie between the lines `IOR START` and `IOR STOP`.

use std::sync::Arc;

use super::options::Settings;
use super::shell::{lines, part_of};
use crate::base::diagnostic::{Code, Diagnostic, Source, Span};

const MAX_TESTS: usize = 1000;

fn is_start(line: &Span) -> bool {
    line.text().eq_ignore_ascii_case("ior start")
}

pub fn is_script(source: &Arc<Source>) -> bool {
    lines(source).any(|line| is_start(&line))
}

/// Returns the settings and the place of each test. There is at least one. The first test starts from `settings`, and
/// each later test from the test before it.
pub fn tests(source: &Arc<Source>, mut settings: Settings) -> Result<Vec<(Settings, Span)>, Diagnostic> {
    let mut lines = lines(source).skip_while(|line| !is_start(line));
    let mut tests = Vec::new();
    // IOR also runs the directives that no `RUN` follows.
    let mut unfinished = lines.next();
    for line in lines {
        let code = part_of(&line, line.text().split('#').next().unwrap_or_default().trim_end());
        match code.text().to_ascii_lowercase().as_str() {
            "" => {}
            "ior stop" => break,
            "run" if tests.len() >= MAX_TESTS => {
                let message = format!("a script has more than {MAX_TESTS} tests");
                return Err(Diagnostic::new(Code::Limit, message).at(&code, "this one"));
            }
            "run" => {
                tests.push((settings.clone(), code));
                unfinished = None;
            }
            _ => {
                settings.read_line(&code)?;
                unfinished.get_or_insert(code);
            }
        }
    }
    tests.extend(unfinished.map(|place| (settings, place)));
    Ok(tests)
}

//! Decides whether a change between two sets of runs is a regression. `docs/answers.md` has the rules.

use crate::result::{Figure, PhaseResult, Scatter, Side};

/// The runs of one phase on one side of a comparison.
pub struct Runs<'a> {
    pub phases: Vec<&'a PhaseResult>,
    pub are_simulated: bool,
}

/// Says why the two sides cannot be compared, if they cannot.
pub fn mismatch(a: &Side, b: &Side) -> Option<String> {
    let has = |side: &Side, codes: &[&str]| side.warnings.iter().any(|code| codes.contains(&&**code));
    let traits = |side: &Side| {
        [
            (side.simulated, "is simulated"),
            (has(side, &["cached"]), "was served by a cache"),
            (has(side, &["missing_data", "sparse_files"]), "lacks some of its data"),
        ]
    };
    let ((is_a, what), _) = traits(a).into_iter().zip(traits(b)).find(|(a, b)| a.0 != b.0)?;
    Some(format!("only {} {what}", if is_a { "A" } else { "B" }))
}

/// `allowed` is the share by which the figure may get worse.
pub fn has_regressed(figure: &Figure, runs: &[Runs; 2], allowed: f64) -> bool {
    let has_fallen = figure.change.is_some_and(|change| change < -allowed);
    let is_lost = figure.a.is_some() && figure.b.is_none();
    match figure.name {
        "au" | "bytes_per_second" | "samples_per_second" => has_fallen || is_lost,
        // Fewer and larger requests for the same bytes are no loss.
        "requests_per_second" => (has_fallen || is_lost) && runs[0].phases.iter().all(|phase| phase.bytes == 0),
        "goodput" => has_fallen && exceeds_spread(figure, runs) != Some(false),
        "latency_p50" | "latency_p99" => figure.change > Some(allowed) && is_latency_worse(figure, runs),
        _ => false,
    }
}

/// Whether the means lie three standard errors apart and the runs do not overlap, or `None` with one run on each side.
fn exceeds_spread(figure: &Figure, runs: &[Runs; 2]) -> Option<bool> {
    let (a, b) = figure.a.zip(figure.b)?;
    let known = a.stdev.or(b.stdev)?;
    let variance = |side: Scatter, runs: &Runs| side.stdev.unwrap_or(known).powi(2) / runs.phases.len() as f64;
    let error = (variance(a, &runs[0]) + variance(b, &runs[1])).sqrt();
    Some((b.mean - a.mean).abs() > 3.0 * error && figure.within_spread == Some(false))
}

fn is_latency_worse(figure: &Figure, runs: &[Runs; 2]) -> bool {
    let Some((a, b)) = figure.a.zip(figure.b) else { return false };
    // Larger requests are expected to take longer.
    let [size_a, size_b] =
        runs.each_ref().map(|runs| runs.phases[0].request_sizes.as_ref().map_or(0.0, |sizes| sizes.p50 as f64));
    if size_b > 1.1 * size_a {
        return false;
    }
    if runs.iter().all(|runs| runs.are_simulated) {
        return true;
    }
    // These thresholds are the noise between repeats of one run on one disk, as a share and in seconds. With few
    // requests, the threshold in seconds is ten times as large.
    let (share, seconds, enough_requests) =
        if figure.name == "latency_p50" { (0.5, 1e-4, 100) } else { (1.0, 1e-3, 1000) };
    let has_enough = runs.iter().flat_map(|runs| &runs.phases).all(|phase| phase.requests >= enough_requests);
    let rise = b.mean - a.mean;
    rise > seconds * if has_enough { 1.0 } else { 10.0 }
        && exceeds_spread(figure, runs).unwrap_or(rise > share * a.mean)
}

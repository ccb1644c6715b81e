//! What wlrun concludes from runs: searches, sweeps, comparisons, diagnoses and verdicts.

mod commands;
mod diagnosis;
mod min_au;
mod withheld_scores;

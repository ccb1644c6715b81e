//! Simulations on storage with given limits.

use serde_json::Value;

use crate::support::sandbox::Sandbox;

/// Simulates a workload with this body, on storage with these fields.
pub fn simulated(storage: &str, body: &str) -> Value {
    let sandbox = Sandbox::with(body);
    sandbox.write("s.wl", format!("storage s {{ {storage} }}"));
    let ran =
        sandbox.run(&format!("simulate w.wl --format json {}", if storage.is_empty() { "" } else { "--storage s.wl" }));
    assert!(matches!(ran.status, Some(0 | 1)), "{}", ran.stderr);
    assert!(!sandbox.path("wl-data").exists());
    ran.json()
}

#[track_caller]
pub fn assert_near(figure: &Value, expected: f64, tolerance: f64) {
    assert!(
        figure.as_f64().is_some_and(|actual| (actual / expected - 1.0).abs() <= tolerance),
        "{figure} is not {expected}"
    );
}

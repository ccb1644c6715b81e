//! Keeps `docs/schemas` in step with the types that are printed.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::plan::Plan;
use crate::result::{
    BundledList, Comparison, Conversion, DataChanges, Inspection, JobComparison, Lint, Minimum, Probed, RunResult,
    Search, Series, Sweep,
};

/// Documents of earlier releases lack these keys, so no schema may require them.
const ADDED_KEYS: &str = "cached_share candidates cores_per_accelerator cpu_wait_share endpoints experiment first_wait_seconds foreign_files \
    goodput headline held inconclusive locations longest_stall_seconds min_seconds mismatch names \
    seconds_to_first_step sequential_share sets stall_read_seconds stalled_seconds \
    history label p99_met preparation_seconds recovery_seconds supply systems sync_latency sync_seconds usable_cores \
    wall_seconds written_bytes addresses slow_endpoints tls_verified unreachable_addresses";

fn without_requiring_added_keys(mut definitions: serde_json::Map<String, Value>) -> Value {
    for required in definitions.values_mut().filter_map(|definition| definition.get_mut("required")?.as_array_mut()) {
        required.retain(|key| !ADDED_KEYS.split_whitespace().any(|added| key == added));
    }
    definitions.into()
}

/// Builds a command's schema. It also allows the shorter document that a command prints if it fails early.
fn schema<T: JsonSchema>(name: &str) -> Value {
    let mut generator = SchemaSettings::draft2020_12().for_serialize().into_generator();
    let failure = match name {
        "lint" => json!({ "required": ["findings"], "properties": { "verdict": { "type": "null" }, "series": false } }),
        _ => json!({
            "required": ["status", "errors"],
            "maxProperties": 5,
            "properties": { "status": { "enum": ["failed", "interrupted"] } },
        }),
    };
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": format!("wlrun.{name}/1"),
        "type": "object",
        "required": ["schema"],
        "properties": { "schema": { "const": format!("wlrun.{name}/1") } },
        "anyOf": [generator.subschema_for::<T>(), failure],
        "$defs": without_requiring_added_keys(generator.take_definitions(true)),
    })
}

#[test]
fn the_published_schemas_are_those_of_the_types() {
    type Make = fn(&str) -> Value;
    let all: [(&str, Make); 16] = [
        ("plan", schema::<Plan>),
        ("result", schema::<RunResult>),
        ("lint", schema::<Lint>),
        ("max", schema::<Search>),
        ("min", schema::<Minimum>),
        ("sweep", schema::<Sweep>),
        ("compare", schema::<Comparison>),
        ("fit", schema::<JobComparison>),
        ("inspect", schema::<Inspection>),
        ("series", schema::<Series>),
        ("gen", schema::<DataChanges>),
        ("clean", schema::<DataChanges>),
        ("probe", schema::<Probed>),
        ("import", schema::<Conversion>),
        ("export", schema::<Conversion>),
        ("list", schema::<BundledList>),
    ];
    for (name, make) in all {
        let path = format!("{}/docs/schemas/{name}.json", env!("CARGO_MANIFEST_DIR"));
        let text = format!("{:#}\n", make(name));
        if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
            std::fs::write(&path, &text).unwrap();
        }
        assert!(
            std::fs::read_to_string(&path).unwrap() == text,
            "{path} is stale; run `INSTA_UPDATE=always cargo test`"
        );
    }
}

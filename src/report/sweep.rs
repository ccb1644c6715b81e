//! A sweep as a table, as CSV and as Parquet.

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use serde_json::{Value, json};

use super::table::{Cell, Table, Tone, cell};
use crate::base::{human, json};
use crate::result::{PointStatus, Row, Sweep};

pub fn table(sweep: &Sweep) -> Table {
    let row = |row: &Row| {
        let point = &sweep.points[row.point];
        let doubts = row.warnings.iter().filter(|code| *code != "simulated").cloned().collect::<Vec<_>>().join(", ");
        let causes = if row.candidates.is_empty() { row.limited_by.as_slice() } else { &row.candidates };
        let [au, goodput] = use_cells(row);
        let floor = row
            .has_target()
            .then(|| row.meets_targets().map_or("inconclusive", |is_met| if is_met { "met" } else { "missed" }));
        let figures = [
            Cell::from(&row.phase),
            Cell {
                text: floor.unwrap_or_default().into(),
                tone: row.meets_targets().map_or(Tone::Wary, |is_met| Tone::of(Some(is_met))),
            },
            au,
            goodput,
            cell(row.bytes_per_second.filter(|rate| *rate > 0.0), human::bandwidth),
            cell(row.samples_per_second, human::large),
            cell(row.latency_p99, human::seconds),
            causes.join(" or ").replace('_', " ").into(),
            if point.status == PointStatus::Complete {
                Cell { text: doubts, tone: Tone::Wary }
            } else {
                Cell { text: json::word(point.status), tone: Tone::Bad }
            },
        ];
        point.values.iter().map(Cell::from).chain(figures).collect()
    };
    let head = sweep.varied.iter().map(String::as_str).chain([
        "phase",
        "floor",
        "AU",
        "goodput",
        "throughput",
        "samples/s",
        "p99",
        "limited by",
        "warnings",
    ]);
    Table::new(head, sweep.rows.iter().map(row).collect())
}

/// A row's AU and goodput. Each is green only in a row that holds its floor, and red only below the floor.
pub fn use_cells(row: &Row) -> [Cell; 2] {
    [row.au, row.goodput].map(|figure| {
        let tone = match row.au_met {
            _ if row.min_au.is_none() => Tone::Plain,
            Some(true) if figure >= row.min_au => Tone::Good,
            Some(false) if figure < row.min_au => Tone::Bad,
            Some(false) => Tone::Plain,
            _ => Tone::Wary,
        };
        Cell { tone, ..cell(figure, human::percent) }
    })
}

/// Names the best point for the phase that feeds accelerators, or else for the first phase.
pub fn verdict(sweep: &Sweep) -> String {
    let first = sweep.rows.iter().find(|row| row.au.is_some()).or(sweep.rows.iter().find(|row| row.seconds.is_some()));
    let rows = sweep.rows.iter().filter(|row| first.is_some_and(|first| first.phase == row.phase));
    let falls_short = sweep.falls_short();
    let ranks_axis = sweep.varied.iter().position(|path| path == "ranks" || path.ends_with(".ranks"));
    let merit = |row: &Row| {
        let passes = sweep.passes(row.point);
        let ranks =
            ranks_axis.and_then(|axis| sweep.points[row.point].values[axis].replace('_', "").parse::<u64>().ok());
        let rate = row.bytes_per_second.filter(|rate| *rate > 0.0).or(row.samples_per_second).unwrap_or(0.0);
        // More ranks always read faster, so if no point passes, the best point is the one with the highest goodput.
        let figure =
            if falls_short { row.goodput.or(row.au).or(row.latency_p99.map(|p99| -p99)).unwrap_or(0.0) } else { rate };
        (passes, falls_short && row.meets_targets().is_some(), if passes { ranks } else { None }, figure)
    };
    let best = rows.rev().max_by(|a, b| merit(a).partial_cmp(&merit(b)).unwrap_or(std::cmp::Ordering::Equal));
    let Some(best) = best else { return "No point has a figure.".into() };
    let sets = sweep.varied.iter().zip(&sweep.points[best.point].values).map(|(path, value)| format!("{path}={value}"));
    let is_cached = best.warnings.iter().any(|code| code == "cached");
    let point = human::quoted(sets, "and") + if is_cached { ", from memory" } else { "" };
    let phase = &best.phase;
    let goal = if sweep.rows.iter().any(|row| row.max_p99.is_some()) { "targets" } else { "AU floor" };
    match merit(best) {
        _ if falls_short && best.meets_targets().is_none() => {
            format!("No point is shown to hold its {goal}: all are inconclusive.")
        }
        _ if falls_short => format!("No point holds its {goal}. `{phase}` comes nearest at {point}."),
        (_, _, Some(_), _) => format!("`{phase}` holds its {goal} on the most ranks at {point}."),
        (true, ..) => format!("Among the points that hold its {goal}, `{phase}` is fastest at {point}."),
        _ => format!("`{phase}` is fastest at {point}."),
    }
}

/// Returns each column's name and values. If all values of a varied path are plain numbers, its column is numeric.
fn columns(sweep: &Sweep) -> Vec<(&str, Vec<Value>)> {
    let column = |value: &dyn Fn(&Row) -> Value| sweep.rows.iter().map(value).collect::<Vec<_>>();
    let varied = sweep.varied.iter().enumerate().map(|(index, path)| {
        let number = |text: &str| text.replace('_', "").parse::<serde_json::Number>().ok();
        let are_numbers = sweep.points.iter().all(|point| number(&point.values[index]).is_some());
        let value = |text: &str| if are_numbers { json!(number(text)) } else { json!(text) };
        (path.as_str(), column(&|row| value(&sweep.points[row.point].values[index])))
    });
    let mut columns: Vec<_> = varied.collect();
    columns.push(("phase", column(&|row| json!(row.phase))));
    columns.push(("status", column(&|row| json!(sweep.points[row.point].status))));
    columns.extend(
        Row::FIGURES.into_iter().enumerate().map(|(index, name)| (name, column(&|row| json!(row.figures()[index])))),
    );
    columns.push(("au_met", column(&|row| json!(row.au_met))));
    columns.push(("limited_by", column(&|row| json!(row.limited_by.as_deref().unwrap_or_default()))));
    columns.push(("warnings", column(&|row| json!(row.warnings.join(" ")))));
    columns.push(("simulated", column(&|_| json!(sweep.simulated))));
    columns.push(("goodput", column(&|row| json!(row.goodput))));
    if sweep.rows.iter().any(|row| row.max_p99.is_some()) {
        columns.push(("p99_met", column(&|row| json!(row.p99_met))));
    }
    columns
}

pub fn write_csv(sweep: &Sweep, out: &mut dyn Write) -> io::Result<()> {
    let field = |value: &Value| match value {
        Value::Null => String::new(),
        Value::String(text) => {
            // A spreadsheet would run such a text as a formula.
            let text =
                if text.starts_with(['=', '+', '-', '@', '\t', '\r']) { format!("'{text}") } else { text.clone() };
            if text.contains([',', '"', '\n', '\r']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
        }
        other => other.to_string(),
    };
    let columns = columns(sweep);
    writeln!(out, "{}", columns.iter().map(|(name, _)| field(&json!(name))).collect::<Vec<_>>().join(","))?;
    (0..sweep.rows.len()).try_for_each(|row| {
        writeln!(out, "{}", columns.iter().map(|(_, values)| field(&values[row])).collect::<Vec<_>>().join(","))
    })
}

pub fn write_parquet(sweep: &Sweep, out: &mut dyn Write) -> io::Result<()> {
    let array = |(name, values): &(&str, Vec<Value>)| -> (String, ArrayRef, bool) {
        let array: ArrayRef = match values.first() {
            _ if matches!(*name, "au_met" | "p99_met" | "simulated") => {
                Arc::new(BooleanArray::from_iter(values.iter().map(Value::as_bool)))
            }
            Some(Value::String(_)) => Arc::new(StringArray::from_iter(values.iter().map(Value::as_str))),
            _ if values.iter().all(Value::is_i64) => Arc::new(Int64Array::from_iter(values.iter().map(Value::as_i64))),
            _ => Arc::new(Float64Array::from_iter(values.iter().map(Value::as_f64))),
        };
        (name.to_string(), array, true)
    };
    let batch = RecordBatch::try_from_iter_with_nullable(columns(sweep).iter().map(array)).map_err(io::Error::other)?;
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None)?;
    writer.write(&batch)?;
    out.write_all(&writer.into_inner()?)
}

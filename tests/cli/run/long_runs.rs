//! Watching and stopping a run: `--live`, `--prometheus`, status lines and signals.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Child;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::mpi::{self, LAUNCHERS};
use crate::support::sandbox::{Ran, Sandbox, wait_until};

/// 400 requests of 4 KiB a second, for 2.5 s.
const PACED: &str = "ranks = 2
    dataset data { format = raw; files = 1000; file_size = 4 KiB }
    phase p { read = data | shard; rate = 400/s; cache = keep }";
const ENDLESS: &str = "--set p.epochs=unlimited --set p.duration=1min";

fn records(sandbox: &Sandbox) -> Vec<Value> {
    let text = String::from_utf8(std::fs::read(sandbox.path("live.jsonl")).unwrap_or_default()).unwrap();
    text.split_inclusive('\n')
        .filter(|line| line.ends_with('\n'))
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn sum(list: &[Value], key: &str) -> f64 {
    list.iter().map(|entry| entry[key].as_f64().unwrap()).sum()
}

fn signal(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

#[track_caller]
fn assert_records_add_up(sandbox: &Sandbox, result: &Value) {
    let records = records(sandbox);
    assert!(records.len() >= 3 && records.iter().all(|record| record["phase"] == "p"), "{records:?}");
    assert_eq!([sum(&records, "bytes"), sum(&records, "requests")], [4_096_000.0, 1000.0]);
    let moved =
        records.iter().map(|record| record["bytes_per_second"].as_f64().unwrap() * record["seconds"].as_f64().unwrap());
    assert_eq!(moved.sum::<f64>().round(), 4_096_000.0);
    assert!(records.is_sorted_by_key(|record| record["time"].as_str()));
    assert_eq!(sum(result["phases"][0]["history"]["intervals"].as_array().unwrap(), "bytes"), 4_096_000.0);
}

#[test]
fn the_records_add_up_to_the_result() {
    let sandbox = Sandbox::in_memory(PACED);
    assert_records_add_up(&sandbox, &sandbox.json("exec w.wl --live live.jsonl"));
}

#[test]
#[ignore = "needs MPI"]
fn the_records_are_summed_over_hosts() {
    for launcher in LAUNCHERS {
        let sandbox = Sandbox::in_memory(PACED);
        assert_records_add_up(&sandbox, &mpi::json(2, launcher, &sandbox, "exec w.wl --live live.jsonl"));
    }
}

#[test]
fn a_csv_file_has_one_header_and_the_keys_of_the_json() {
    let sandbox = Sandbox::in_memory("dataset data { format = raw; file_size = 1 kB }; phase p { read = data }");
    for file in ["live.csv", "live.csv", "live.jsonl"] {
        sandbox.json(&format!("exec w.wl --live {file}"));
    }
    let text = String::from_utf8(sandbox.read("live.csv")).unwrap();
    let rows: Vec<Vec<&str>> = text.lines().map(|line| line.split(',').collect()).collect();
    assert_eq!(rows[0], Vec::from_iter(records(&sandbox)[0].as_object().unwrap().keys()));
    assert_eq!(rows[1..].iter().map(|row| row[4].parse::<u64>().unwrap()).sum::<u64>(), 2000);
    assert!(rows.iter().all(|row| row.len() == rows[0].len()));
}

#[test]
fn a_bad_destination_is_refused_before_anything_is_generated() {
    let sandbox = Sandbox::with(PACED);
    sandbox.write("mine.csv", "a,b\n");
    let cases = [
        ("--live mine.csv", "does not start as wlrun's records do"),
        ("--live live.txt", "cannot tell the format"),
        ("--live nowhere/live.csv", "No such file"),
        ("--prometheus :9464", "cannot listen on `:9464`"),
        ("--prometheus 9464", "cannot listen on `9464`"),
    ];
    for (flags, words) in cases {
        let error = &sandbox.run(&format!("exec w.wl {flags} --format json")).exits(2).json()["errors"][0];
        assert!(error["message"].as_str().unwrap().contains(words), "{error}");
    }
    assert_eq!(sandbox.read("mine.csv"), b"a,b\n");
    assert!(!sandbox.path("wl-data").exists());
}

#[test]
fn a_run_serves_its_figures_prints_its_state_and_keeps_both_after_a_hangup() {
    let sandbox = Sandbox::in_memory(PACED);
    let flags = "--live live.jsonl --prometheus 127.0.0.1:0 --out out --format json";
    let mut child = sandbox.start(&format!("exec w.wl {ENDLESS} {flags}"));
    let mut stderr = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    let address = stderr.next().unwrap().split('/').nth(2).unwrap().to_owned();
    wait_until(|| records(&sandbox).len() >= 2);

    let mut stream = TcpStream::connect(&address).unwrap();
    stream.write_all(b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n").unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    let total = answer.lines().find_map(|line| line.strip_prefix(r#"wlrun_bytes_total{workload="w",phase="p"} "#));
    assert!(total.unwrap().parse::<f64>().unwrap() >= sum(&records(&sandbox)[..2], "bytes"), "{answer}");
    assert!(TcpStream::connect(address.replace("127.0.0.1", "127.0.0.2")).is_err());

    signal(&child, Signal::USR1);
    assert!(stderr.any(|line| line.starts_with("[0:0") && line.contains("IOPS") && line.contains("p99")));
    signal(&child, Signal::HUP);
    let result = Ran::from(child).exits(130).json();
    let phase = &result["phases"][0];
    assert_eq!([&result["status"], &phase["bytes_per_second"]], [&"interrupted".into(), &Value::Null]);
    assert_eq!(phase["so_far"]["bytes"].as_f64().unwrap(), sum(&records(&sandbox), "bytes"));
    let page = String::from_utf8(sandbox.read("out/report.html")).unwrap();
    assert!(page.contains("has no score") && page.contains("Latency over time"));
}

#[test]
fn under_nohup_a_hangup_is_ignored_and_a_line_comes_every_ten_seconds() {
    let sandbox = Sandbox::in_memory(PACED);
    let arguments = format!("exec w.wl {ENDLESS} --live live.jsonl");
    let mut command = sandbox.command("nohup");
    let mut child = command.arg(crate::support::sandbox::WLRUN).args(arguments.split(' ')).spawn().unwrap();
    wait_until(|| !records(&sandbox).is_empty());
    signal(&child, Signal::HUP);
    let line = BufReader::new(child.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    signal(&child, Signal::TERM);
    Ran::from(child).exits(130);
    assert!(line.starts_with("[0:00:1") && line.contains("] p "), "{line}");
}

//! What a job wrote becomes checkpoints and `write` phases.

use serde_json::Value;

use super::plans::{BYTES, READS, WRITES, phases, total};
use super::staged_job::{Job, KIB, MIB, SAMPLE_BYTES, executed, field, imported, samples};
use crate::support::sandbox::Sandbox;

fn bytes_and_requests(plan: &Value, verbs: &[&str]) -> [u64; 2] {
    [BYTES, &["requests"]].map(|keys| total(plan, verbs, keys) as u64)
}

#[test]
fn bursts_of_writes_become_a_nested_checkpoint() {
    let sandbox = Sandbox::new();
    let mut job = Job::new(0);
    job.train(&samples(&sandbox, "data", 160), 1, |job, step| {
        job.open("/run/train.log", "O_WRONLY|O_CREAT|O_APPEND, 0666");
        job.transfer("pwrite64", "/run/train.log", 80 * step, 80);
        job.on_file("close", "/run/train.log");
        if step % 12 == 0 {
            job.write_file("/run/saving.tmp", 4 * MIB, 256 * KIB, true);
            job.call(&format!(r#"rename("/run/saving.tmp", "/run/step{step}.pt") = 0"#));
        }
        if step == 36 {
            job.call(r#"unlink("/run/step12.pt") = 0"#);
        }
    });
    job.finish(&sandbox);
    let (text, plan) = imported(&sandbox, "");
    let fields = ["size", "every", "fsync", "keep", "after", "background"].map(|name| field(&text, name));
    assert_eq!(fields, [Some("4 MiB"), Some("12 steps"), Some("true"), Some("2"), None, None]);
    assert_eq!(bytes_and_requests(&plan, WRITES), [12 * MIB, 48]);
    assert!(phases(&plan, WRITES).all(|phase| phase["verb"] == "save" && phase["parent"].is_string()));
    assert!(text.contains("explains 100% of the recorded bytes"));
}

#[test]
fn a_checkpoint_of_each_epoch_has_a_part_for_each_rank() {
    let sandbox = Sandbox::new();
    let files = samples(&sandbox, "data", 128);
    for rank in 0..2 {
        let mut job = Job::new(rank);
        let part: Vec<String> = files.iter().skip(rank as usize).step_by(2).cloned().collect();
        job.train(&part, 3, |job, step| {
            if step % 16 == 0 {
                job.write_file(&format!("/run/epoch{step}/weights{rank}.pt"), MIB, 64 * KIB, false);
                job.write_file(&format!("/run/epoch{step}/optimizer{rank}.bin"), 2 * MIB, 64 * KIB, false);
            }
        });
        job.finish(&sandbox);
    }
    let (text, plan) = imported(&sandbox, "");
    let fields = ["ranks", "size", "zero", "every", "fsync"].map(|name| field(&text, name));
    assert_eq!(fields, ["2", "6 MiB", "3", "1 epoch", "false"].map(Some));
    assert_eq!(bytes_and_requests(&plan, WRITES), [18 * MIB, 18 * 16]);
}

#[test]
fn a_restart_becomes_a_load() {
    let sandbox = Sandbox::new();
    let mut job = Job::new(0);
    job.read_file("/run/step900.pt", 2 * MIB, MIB / 2);
    job.train(&samples(&sandbox, "data", 120), 1, |job, step| {
        if step % 10 == 5 {
            job.write_file(&format!("/run/step{}.pt", 900 + step), 2 * MIB, MIB, true);
        }
    });
    job.finish(&sandbox);
    let (text, plan) = imported(&sandbox, "");
    assert_eq!(["every", "after"].map(|name| field(&text, name)), [Some("10 steps"), Some("5 steps")]);
    assert_eq!(bytes_and_requests(&plan, &["load"]), [2 * MIB, 4]);
    assert_eq!(bytes_and_requests(&plan, &["read"]), [120 * SAMPLE_BYTES, 120]);
    assert_eq!(executed(&sandbox, "")["status"], "complete");
}

#[test]
fn a_temporary_file_is_left_out_and_mentioned() {
    let sandbox = Sandbox::new();
    let mut job = Job::new(0);
    job.write_file("/scratch/unpacked.x", MIB, 64 * KIB, false);
    job.call(r#"unlink("/scratch/unpacked.x") = 0"#);
    job.train(&samples(&sandbox, "data", 120), 2, |_, _| {});
    job.finish(&sandbox);
    let (text, plan) = imported(&sandbox, "");
    assert_eq!(phases(&plan, WRITES).count(), 0);
    assert!(text.contains("1.05 MB of logs and temporary files are left out"));
}

/// Stages a job without data. `run` gets each rank's job and number.
fn benchmark(ranks: u64, run: impl Fn(&mut Job, u64)) -> (Sandbox, String, Value) {
    let sandbox = Sandbox::new();
    for rank in 0..ranks {
        let mut job = Job::new(rank);
        run(&mut job, rank);
        job.finish(&sandbox);
    }
    let (text, plan) = imported(&sandbox, "");
    assert_eq!(executed(&sandbox, "")["status"], "complete");
    (sandbox, text, plan)
}

#[test]
fn a_file_for_each_rank_is_written_and_read_back() {
    let (_, text, plan) = benchmark(3, |job, rank| {
        let path = format!("/mnt/testFile.{rank:08}");
        job.write_file(&path, 2 * MIB, 128 * KIB, true);
        job.compute(5);
        job.read_file(&path, 2 * MIB, 256 * KIB);
        job.call(&format!(r#"unlink("{path}") = 0"#));
    });
    assert_eq!(["ranks", "files", "existing"].map(|name| field(&text, name)), [Some("3"), Some("ranks"), None]);
    assert_eq!([WRITES, READS].map(|verbs| bytes_and_requests(&plan, verbs)), [[6 * MIB, 48], [6 * MIB, 24]]);
}

#[test]
fn a_shared_file_keeps_each_ranks_offsets() {
    let offset = |rank: u64, index: u64| (index / 4 * 2 + rank) * 256 * KIB + index % 4 * 64 * KIB;
    let (sandbox, ..) = benchmark(2, |job, rank| {
        job.open("/mnt/shared", "O_RDWR|O_CREAT, 0666");
        (0..16).for_each(|index| job.transfer("pwrite64", "/mnt/shared", offset(rank, index), 64 * KIB));
        job.on_file("close", "/mnt/shared");
    });
    let requests = sandbox.run("plan job.wl --ops --rank 1").exits(0).lines();
    let offsets: Vec<u64> = requests.iter().filter_map(|request| request["offset"].as_u64()).collect();
    assert_eq!(offsets, (0..16).map(|index| offset(1, index)).collect::<Vec<_>>());
}

#[test]
fn random_reads_between_random_writes_become_a_mix() {
    let (_, text, plan) = benchmark(1, |job, _| {
        job.open("/mnt/table", "O_RDWR");
        for index in 0..2000 {
            let call = if index % 4 == 0 { "pwrite64" } else { "pread64" };
            job.transfer(call, "/mnt/table", index * 617 % 1024 * 4 * KIB, 4 * KIB);
            if index % 40 == 36 {
                job.on_file("fsync", "/mnt/table");
            }
        }
    });
    assert_eq!(["share", "sync_every", "file_size"].map(|name| field(&text, name)), ["75%", "10", "4 MiB"].map(Some));
    assert_eq!([READS, WRITES].map(|verbs| bytes_and_requests(&plan, verbs)[1]), [1500, 500]);
}

#[test]
fn a_simulation_saves_between_pauses() {
    let (_, text, plan) = benchmark(2, |job, rank| {
        for number in 0..3 {
            job.compute(150);
            job.write_file(&format!("/mnt/dump{number}/part{rank}.h5"), MIB, 512 * KIB, true);
        }
    });
    assert_eq!(["epochs", "pause"].map(|name| field(&text, name)), ["3", "150 ms"].map(Some));
    assert_eq!(bytes_and_requests(&plan, &["save"]), [6 * MIB, 12]);
}

#[test]
fn an_archive_that_is_read_out_of_order_is_still_a_load() {
    let sandbox = Sandbox::new();
    let mut job = Job::new(0);
    job.open("/run/step0.pt", "O_RDONLY");
    for tensor in 0..8 {
        job.transfer("pread64", "/run/step0.pt", 2 * MIB - 200, 200);
        job.transfer("pread64", "/run/step0.pt", 100 * tensor, 30);
        job.transfer("pread64", "/run/step0.pt", tensor * MIB / 4 + KIB, MIB / 4 - KIB);
    }
    job.on_file("close", "/run/step0.pt");
    job.train(&samples(&sandbox, "data", 80), 1, |job, step| {
        if step % 8 == 0 {
            job.write_file(&format!("/run/step{step}.pt"), 2 * MIB, MIB, true);
        }
    });
    job.finish(&sandbox);
    assert_eq!(bytes_and_requests(&imported(&sandbox, "").1, &["load"])[0], 2 * MIB);
}

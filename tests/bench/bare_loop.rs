//! Makes a cached read's system calls and nothing else, and prints how many reads it made in a second.
//!
//! `bare_loop blocks FILE SECONDS` reads random blocks of 4 KiB from one file.
//! `bare_loop files FIRST END` opens, reads and closes each of the files `FIRST.bin` to `END.bin`, without the last.

use std::fs::File;
use std::io::Result;
use std::os::unix::fs::FileExt;
use std::time::Instant;

const BLOCK: usize = 4096;
const READS_BETWEEN_CLOCK_READINGS: u64 = 4096;

/// Some processors copy into an unaligned buffer much more slowly.
#[repr(align(4096))]
struct Buffer([u8; BLOCK]);

fn blocks(path: &str, seconds: f64, buffer: &mut Buffer) -> Result<f64> {
    let file = File::open(path)?;
    let count = file.metadata()?.len() / BLOCK as u64;
    let mut random = u64::from(std::process::id());
    let mut reads = 0;
    let start = Instant::now();
    while start.elapsed().as_secs_f64() < seconds {
        for _ in 0..READS_BETWEEN_CLOCK_READINGS {
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let block = ((random >> 32) * count) >> 32;
            file.read_exact_at(&mut buffer.0, block * BLOCK as u64)?;
        }
        reads += READS_BETWEEN_CLOCK_READINGS;
    }
    Ok(reads as f64 / start.elapsed().as_secs_f64())
}

fn files(first: u64, end: u64, buffer: &mut Buffer) -> Result<f64> {
    let names: Vec<String> = (first..end).map(|index| format!("{index}.bin")).collect();
    let start = Instant::now();
    for name in &names {
        File::open(name)?.read_exact_at(&mut buffer.0, 0)?;
    }
    Ok(names.len() as f64 / start.elapsed().as_secs_f64())
}

fn main() -> Result<()> {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let mut buffer = Buffer([0; BLOCK]);
    let number = |word: &str| word.parse::<f64>().expect("a number");
    let rate = match &words[..] {
        [mode, path, seconds] if mode == "blocks" => blocks(path, number(seconds), &mut buffer)?,
        [mode, first, end] if mode == "files" => files(number(first) as u64, number(end) as u64, &mut buffer)?,
        _ => panic!("the arguments are `blocks FILE SECONDS` or `files FIRST END`"),
    };
    println!("{rate}");
    Ok(())
}

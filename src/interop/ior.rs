//! Imports an IOR command line, with or without its launcher in front, as a workload.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::draft::{Block, size};
use super::{Differences, Draft, Imported, not_carried};
use crate::base::diagnostic::{Code, Diagnostic, Source, Span};

const WITH_VALUE: &str = "aAbdDfGijJlMNoOQstTUX";
/// The flags that affect only what IOR prints, or where its files are and how long they are kept.
const WITHOUT_EFFECT: &str = "AgGHjkKloquvE";

/// Each flag with its value, which is empty if it takes none.
struct Flags(BTreeMap<String, (String, Span)>);

fn words(source: &Arc<Source>) -> Vec<Span> {
    let lines = source.text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let all = lines.flat_map(str::split_whitespace).filter(|word| *word != "\\");
    all.map(|word| (word.as_ptr().addr() - source.text.as_ptr().addr(), word.len()))
        .map(|(start, len)| Span::new(source, start, start + len))
        .collect()
}

fn is_ior(word: &Span) -> bool {
    word.text().rsplit('/').next().is_some_and(|name| name.eq_ignore_ascii_case("ior"))
}

pub fn is_command(source: &Arc<Source>) -> bool {
    words(source).iter().any(is_ior)
}

impl Flags {
    fn parse(words: &[Span]) -> Result<Self, Diagnostic> {
        let mut flags = BTreeMap::new();
        let mut words = words.iter();
        while let Some(word) = words.next() {
            let wrong = |message: String| Diagnostic::new(Code::Syntax, message).at(word, "here");
            let letters = word
                .text()
                .strip_prefix('-')
                .filter(|rest| !rest.is_empty())
                .ok_or_else(|| wrong("expected one of IOR's flags".into()))?;
            if letters.starts_with('-') {
                flags.insert(word.text().into(), (String::new(), word.clone()));
                continue;
            }
            for (at, letter) in letters.char_indices() {
                if !WITH_VALUE.contains(letter) {
                    flags.insert(format!("-{letter}"), (String::new(), word.clone()));
                    continue;
                }
                let (value, span) = match letters[at + 1..].trim_start_matches('=') {
                    "" => words
                        .next()
                        .map(|next| (next.text(), word.to(next)))
                        .ok_or_else(|| wrong(format!("`-{letter}` has no value")))?,
                    value => (value, word.clone()),
                };
                let value = value.trim_matches(['"', '\'']);
                flags.insert(
                    if letter == 'O' { format!("-O {value}") } else { format!("-{letter}") },
                    (value.into(), span),
                );
                break;
            }
        }
        Ok(Self(flags))
    }

    fn has(&mut self, flag: &str) -> bool {
        self.0.remove(flag).is_some()
    }

    /// Takes a numeric flag. Returns `None` also for 0, which IOR treats as unset.
    fn number(&mut self, flag: &str) -> Result<Option<u64>, Diagnostic> {
        let Some((text, span)) = self.0.remove(flag) else { return Ok(None) };
        let (digits, suffix) = text.split_at(text.find(|char: char| !char.is_ascii_digit()).unwrap_or(text.len()));
        let suffix = suffix.to_lowercase();
        let power =
            ["", "k", "m", "g", "t", "p"].iter().position(|known| *known == suffix.trim_end_matches(['i', 'b']));
        let number =
            digits.parse::<u64>().ok().zip(power).and_then(|(number, power)| number.checked_mul(1 << (10 * power)));
        let wrong =
            || Diagnostic::new(Code::WrongType, format!("`{flag}` takes a number, such as `16m`")).at(&span, "not one");
        number.map(|number| (number > 0).then_some(number)).ok_or_else(wrong)
    }
}

/// The number of processes that the launcher's arguments ask for.
fn launched(words: &[Span]) -> Option<u64> {
    let texts: Vec<&str> = words.iter().flat_map(|word| word.text().split('=')).collect();
    let flags = ["-np", "-n", "--np", "--ntasks"];
    let joined = texts.iter().find_map(|word| word.strip_prefix("-n")?.parse().ok());
    texts.windows(2).find(|pair| flags.contains(&pair[0])).and_then(|pair| pair[1].parse().ok()).or(joined)
}

pub fn import(source: &Arc<Source>) -> Result<Imported, Diagnostic> {
    let words = words(source);
    let at = words.iter().position(is_ior).expect("it is a command");
    let mut flags = Flags::parse(&words[at + 1..])?;
    let origin = &words[at];
    let mut notes = Vec::new();
    let ranks = flags.number("-N")?.or(launched(&words[..at])).unwrap_or(1);
    let block = flags.number("-b")?.unwrap_or(1 << 20);
    let transfer = flags.number("-t")?.unwrap_or(256 << 10);
    if !block.is_multiple_of(transfer) {
        return Err(Diagnostic::new(Code::OutOfRange, "IOR's `-b` must be a multiple of its `-t`")
            .at(origin, "in this command"));
    }
    let segments = flags.number("-s")?.unwrap_or(1);
    let has_own_files = flags.has("-F");
    let is_collective = flags.has("-c");
    let is_direct = ["-B", "--posix.odirect", "-O useO_DIRECT=1"].map(|flag| flags.has(flag)).contains(&true);
    let io = match flags.0.remove("-a").map(|(api, span)| (api.to_uppercase(), span)) {
        Some((api, _)) if api == "MPIIO" => Some(if is_collective { "mpiio(collective: true)" } else { "mpiio" }),
        Some((api, _)) if api == "MMAP" => Some("mmap"),
        other => {
            notes.extend(
                other
                    .filter(|(api, _)| api != "POSIX")
                    .map(|(api, span)| not_carried(&format!("the API `{api}`"), &span)),
            );
            is_direct.then_some("direct")
        }
    };

    let mut workload = Block::new("workload", "ior", origin);
    let mut dataset = Block::new("dataset", "data", origin);
    workload.field("ranks", ranks, None);
    dataset.field("format", "raw", None);
    dataset.field("files", if has_own_files { "ranks" } else { "1" }, None);
    let each = if segments > 1 { format!("{segments} * {}", size(block)) } else { size(block) };
    dataset.field("file_size", if has_own_files { each } else { format!("ranks * {each}") }, None);
    workload.push(dataset);
    let mut stream =
        if has_own_files { "data | shard".into() } else { format!("data | blocks({}) | shard", size(block)) };
    if flags.has("-z") {
        stream += &format!(" | blocks({}) | shuffle", size(transfer));
    }
    let checks = [flags.has("-W"), flags.has("-R")].contains(&true);
    let syncs = flags.has("-e");
    let writes = flags.has("-w");
    let reads = flags.has("-r") || checks;
    let epochs = flags.number("-i")?;
    let deadline = flags.number("-D")?;
    let pause = flags.number("-d")?;
    let shift = if flags.has("-C") { Some(flags.number("-Q")?.unwrap_or(1)) } else { None };
    for (verb, _) in
        [("write", writes || !reads), ("read", reads || !writes)].into_iter().filter(|(_, is_wanted)| *is_wanted)
    {
        let mut phase = Block::new("phase", verb, origin);
        let fields = [
            (verb, Some(stream.clone())),
            ("request", Some(size(transfer))),
            ("io", io.map(Into::into)),
            // IOR leaves the page cache as it is.
            ("cache", Some("keep".into())),
            ("fsync", (verb == "write").then(|| syncs.to_string())),
            ("decode", (verb == "read" && checks).then(|| "verify".into())),
            (
                "shift",
                if verb == "read" {
                    shift.map(|hosts| format!("{hosts} host{}", if hosts > 1 { "s" } else { "" }))
                } else {
                    None
                },
            ),
            ("epochs", epochs.map(|count| count.to_string())),
            ("duration", deadline.map(|seconds| format!("{} s", seconds.saturating_mul(epochs.unwrap_or(1))))),
            ("pause", pause.map(|seconds| format!("{seconds} s"))),
        ];
        fields.into_iter().for_each(|(name, value)| value.into_iter().for_each(|value| phase.field(name, value, None)));
        workload.push(phase);
    }
    notes.extend(flags.0.iter().map(|(flag, (value, span))| {
        match flag.as_str() {
            "-o" => Diagnostic::new(Code::NoEffect, format!("give the folder of {value} as `--data`"))
                .at(span, "not part of a workload")
                .note(),
            _ if flag.len() == 2 && WITHOUT_EFFECT.contains(&flag[1..]) => {
                Diagnostic::new(Code::NoEffect, format!("`{flag}` changes no request")).at(span, "left out").note()
            }
            _ => not_carried(&format!("`{flag}`"), span),
        }
    }));
    let mut differences = Differences::default();
    notes.extract_if(.., |found| found.code == Code::NotCarried).for_each(|found| differences.push(found));
    Ok(Imported { draft: Draft { imports: Vec::new(), others: Vec::new(), workload }, notes, differences })
}

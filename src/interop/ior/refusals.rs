//! The combinations of options that IOR 4.0 refuses to run, although a workload could stand for them.

use super::Remarks;
use super::options::Settings;
use crate::base::diagnostic::{Diagnostic, Span};

/// IOR fills its buffers with numbers of this many bytes.
const WORD: u64 = 8;

pub fn check(
    settings: &Settings,
    [block, transfer]: [u64; 2],
    test: &Span,
    remarks: &mut Remarks,
) -> Result<(), Diagnostic> {
    let is_other_than = |key, unset| settings.get(key).is_some_and(|setting| setting.value != unset);
    let is_random = settings.is_on("-z")?;
    let checks_read = settings.is_on("-R")?;
    let has_own_files = settings.is_on("-F")?;
    let shifts = settings.is_on("-C")?;
    let shifts_at_random = settings.is_on("-Z")?;
    let api = settings.api();
    // Each rule is whether the test breaks it, the option to point at, and what IOR refuses.
    let rules = [
        (!transfer.is_multiple_of(WORD), "-t", "a `-t` that is no multiple of 8 bytes"),
        (checks_read && !settings.is_on("-w")? && !is_other_than("-G", "0"), "-R", "`-R` without `-w` or `-G`"),
        (shifts && shifts_at_random, "-Z", "`-Z` with `-C`"),
        (is_random && (shifts || shifts_at_random) && !has_own_files, "-z", "`-z` with `-C` or `-Z` on a shared file"),
        (
            is_random && checks_read && !is_other_than("--random-offset-seed", "-1"),
            "-z",
            "`-z` with `-R` but without `--random-offset-seed`",
        ),
        (settings.number("-z")? == Some(1) && block == transfer, "-z", "`-z` with only one transfer in a block"),
        (is_random && ["HDF5", "NCMPI"].contains(&&*api), "-z", "`-z` under HDF5 and NCMPI"),
        (has_own_files && api == "NCMPI", "-F", "`-F` under NCMPI"),
    ];
    for (_, key, what) in rules.into_iter().filter(|(is_broken, ..)| *is_broken) {
        let place = settings.get(key).map_or(test, |setting| &setting.span);
        remarks.differences.add(place, format!("IOR refuses {what}, and wlrun would run the test"));
    }
    Ok(())
}

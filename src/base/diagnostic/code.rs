//! The stable code of every diagnostic.

macro_rules! codes {
    (input { $($input:ident = $input_text:literal,)* }
     verdict { $($verdict:ident = $verdict_text:literal,)* }
     fault { $($fault:ident = $fault_text:literal,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Code { $($input,)* $($verdict,)* $($fault,)* }

        impl Code {
            pub const ALL: &[Code] = &[$(Code::$input,)* $(Code::$verdict,)* $(Code::$fault,)*];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Code::$input => $input_text,)*
                    $(Code::$verdict => $verdict_text,)*
                    $(Code::$fault => $fault_text,)*
                }
            }

            /// The exit status of a command that this diagnostic stops.
            pub fn exit_status(self) -> u8 {
                match self {
                    Code::Interrupted => 130,
                    $(Code::$verdict)|* => 1,
                    $(Code::$input)|* => 2,
                    _ => 3,
                }
            }
        }
    };
}

codes! {
    input {
        Usage = "usage",
        HostsDiffer = "hosts_differ",
        UnreadableSource = "unreadable_source",
        Syntax = "syntax",
        Limit = "limit",
        UnknownBlock = "unknown_block",
        Misplaced = "misplaced",
        UnknownField = "unknown_field",
        UnknownName = "unknown_name",
        AmbiguousName = "ambiguous_name",
        UnknownUnit = "unknown_unit",
        MissingUnit = "missing_unit",
        UnknownFunction = "unknown_function",
        UnknownStage = "unknown_stage",
        BadArguments = "bad_arguments",
        Repeated = "repeated",
        Cycle = "cycle",
        WrongType = "wrong_type",
        Dimension = "dimension",
        Arithmetic = "arithmetic",
        OutOfRange = "out_of_range",
        NoMatch = "no_match",
        MissingField = "missing_field",
        Inapplicable = "inapplicable",
        Unsupported = "unsupported",
        NotSettable = "not_settable",
        UnusedOverride = "unused_override",
        NoWorkload = "no_workload",
        BadPath = "bad_path",
        StoreSettings = "store_settings",
        EmptyStream = "empty_stream",
        ZeroSteps = "zero_steps",
        UnalignedWrite = "unaligned_write",
        ForeignFolder = "foreign_folder",
        DifferentDataset = "different_dataset",
        UnknownFormat = "unknown_format",
        AmbiguousData = "ambiguous_data",
        BadMarker = "bad_marker",
        MissingData = "missing_data",
        UnwrittenRange = "unwritten_range",
        NotExportable = "not_exportable",
        NotCarried = "not_carried",
        NoResults = "no_results",
    }
    verdict {
        OutsideDivision = "outside_division",
        ForbiddenChange = "forbidden_change",
        NoReference = "no_reference",
        DivisionMissed = "division_missed",
        RuleFailed = "rule_failed",
        RulePending = "rule_pending",
        MissingEvidence = "missing_evidence",
        UnfinishedRun = "unfinished_run",
        StrayFile = "stray_file",
        InconsistentResult = "inconsistent_result",
        UnknownKey = "unknown_key",
        NoEffect = "no_effect",
        DlioDiffers = "dlio_differs",
        NoShard = "no_shard",
        FitsInMemory = "fits_in_memory",
        TinyFiles = "tiny_files",
        DroppedSamples = "dropped_samples",
        UnreachableDepth = "unreachable_depth",
        ShuffleWindow = "shuffle_window",
        DemandAboveNetwork = "demand_above_network",
        Unused = "unused",
        ModelFit = "model_fit",
        PartialRecording = "partial_recording",
    }
    fault {
        MissingFile = "missing_file",
        ShortFile = "short_file",
        CorruptFile = "corrupt_file",
        ChangedFile = "changed_file",
        DiskFull = "disk_full",
        PermissionDenied = "permission_denied",
        DatasetBusy = "dataset_busy",
        EngineUnavailable = "engine_unavailable",
        MpiUnavailable = "mpi_unavailable",
        HostLost = "host_lost",
        Io = "io",
        Interrupted = "interrupted",
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::Code;

    #[test]
    fn every_code_has_a_snapshot_and_is_in_the_manual() {
        let root = env!("CARGO_MANIFEST_DIR");
        let subjects = fs::read_dir(format!("{root}/tests/cli")).unwrap();
        let snapshots = subjects.flat_map(|subject| fs::read_dir(subject.unwrap().path().join("snapshots"))).flatten();
        let snapshots: String = snapshots.map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap()).collect();
        let manual = fs::read_to_string(format!("{root}/docs/diagnostics.md")).unwrap();
        for code in Code::ALL.iter().map(|code| code.as_str()) {
            // A rule's findings are shown under the rule's name.
            let spellings = [format!("wlrun::{code}\n"), format!("[{code}]")];
            let is_shown = code.starts_with("rule_") || spellings.iter().any(|text| snapshots.contains(text));
            assert!(is_shown, "no snapshot shows `{code}`");
            assert!(manual.contains(&format!("| `{code}` |")), "the manual lacks `{code}`");
        }
    }
}

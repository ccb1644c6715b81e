//! The environment variables in which launchers tell a process its rank. The recorder's preloaded library includes this file too.

pub struct RankVariables {
    pub rank: &'static str,
    /// The variable with the number of ranks, if the launcher sets one.
    #[allow(dead_code, reason = "the preloaded library needs only the rank")]
    pub ranks: Option<&'static str>,
}

/// torchrun's variables come first, since the other launchers may start torchrun.
pub const RANK_VARIABLES: [RankVariables; 5] = [
    RankVariables { rank: "RANK", ranks: Some("WORLD_SIZE") },
    RankVariables { rank: "OMPI_COMM_WORLD_RANK", ranks: Some("OMPI_COMM_WORLD_SIZE") },
    RankVariables { rank: "PMI_RANK", ranks: Some("PMI_SIZE") },
    RankVariables { rank: "PMIX_RANK", ranks: None },
    RankVariables { rank: "SLURM_PROCID", ranks: Some("SLURM_STEP_NUM_TASKS") },
];

import "std/accelerators"
import "std/mlperf/v2.0/rules"
import "llama3_1t"
import "llama3_405b"
import "llama3_70b"
import "llama3_8b"
import "retinanet"
import "unet3d"

# MLPerf Storage v3.0. A verdict here is a rehearsal, never an official one.
rules mlperf_v3 extends mlperf_v2 {
  references = [unet3d, retinanet, llama3_8b, llama3_70b, llama3_405b, llama3_1t]

  let accelerators = [b200, mi355]
  # Every workload may run with `--o-direct`, which is DLIO's `direct_fs`. Only unet3d may use `reader.odirect` without it.
  let has_direct_fs = "storage.storage_type=direct_fs" in dlio_settings
  let allows_direct = reference.name == "unet3d" or has_direct_fs or not ("reader.odirect=true" in dlio_settings)
  let allows_subset = false
  let wrapper_keys = [
    "storage.storage_options.prefetch_window", "dataset.skip_listing", "dataset.listing_validation_interval",
    "dataset.num_files_generated", "dataset.total_disk_bytes", "storage.storage_options.storage_library",
    "storage.storage_options.uri_scheme", "storage.s3_force_path_style", "storage.storage_type", "storage.storage_root",
  ]

  division closed { may_change = mlperf_v2.closed.may_change + [save.io, load.io] }

  # `--o-direct` applies to both the saves and the loads, and there is no flag for another way of doing I/O.
  rule checkpoint_io_mode {
    cites = "4.3.3"
    when = not trains
    require = save.io == load.io and save.io in [buffered, direct]
    message = "the saves and the loads must both have `io = buffered`, or both `io = direct`"
  }

  # The gap between two runs is shorter than a run.
  rule consecutive {
    cites = "2.1.18, 2.1.24"
    require = result.gap < result.seconds
    message = "{result.gap} passed since the run before, which is longer than this one took"
  }

  # Results are saved on another file system than the one under test.
  rule results_elsewhere {
    cites = "3.4.2, 4.4.2"
    require = not result.shares_file_system
    message = "the results were saved on the file system under test; give `--out` a folder on another"
  }

  # The accelerators' memory holds the checkpoint.
  rule fits_accelerators {
    cites = "4.3.4"
    when = not trains
    require = ranks * accelerator.memory >= checkpoint.bytes
    message = "a checkpoint of {checkpoint.bytes} does not fit in the memory of {ranks} `{accelerator.name}`"
    suggest = ranks
  }

  let system = "--systemname \"${{SYSTEM:?}}\""
  let params = match command.params { "" => "", _ => " --params{command.params}" }
  let access = match [command.bucket, command.is_direct] {
    ["", false] => "file",
    ["", true] => "file --o-direct",
    _ => "object",
  }
  let training = "mlpstorage {command.division} training {reference.name}"
  let preamble = [
    "# For mlpstorage v3.0. HOSTS lists the clients, with spaces between them.",
    "mlpstorage init \"${{ORGANISATION:?}}\" \"${{RESULTS:?}}\"",
  ] + match command.bucket { "" => [], _ => ["export BUCKET={command.bucket}"] }
  mlpstorage = preamble + match trains {
    true => [
      "{training} datasize {hosts} \\",
      "  {accelerator_type} --max-accelerators {command.ranks} {system} {folders}",
      "{training} datagen {access} --hosts ${{HOSTS:?}} --num-processes {command.ranks} \\",
      "  {system} {folders}{params}",
      "for run in 1 2 3 4 5 6; do",
      "  {training} run {access} {hosts} \\",
      "    {accelerator_type} --num-accelerators {command.ranks} {system} {folders}{params}",
      "done",
    ],
    false => [
      "mlpstorage {command.division} checkpointing run {access} --model {llama} {clients} \\",
      "  {accelerator_type} --num-processes {command.ranks} {counts} {system} {checkpoints}{params}",
    ],
  }
}

import "std/mlperf/common/rules" as common
import "cosmoflow"
import "llama3_1t"
import "llama3_405b"
import "llama3_70b"
import "llama3_8b"
import "resnet50"
import "unet3d"

# MLPerf Storage v2.0. A verdict here is a rehearsal, never an official one.
rules mlperf_v2 extends common.training {
  references = [unet3d, resnet50, cosmoflow, llama3_8b, llama3_70b, llama3_405b, llama3_1t]

  let trains = reference.name not in ["llama3_8b", "llama3_70b", "llama3_405b", "llama3_1t"]
  let runs = 6
  let allows_direct = reference.name == "unet3d"
  let allows_subset = ranks == 8
  let wrapper_keys = []
  let workflow_keys = [
    "workflow.generate_data", "workflow.train", "workflow.evaluation", "workflow.checkpoint", "workflow.profiling",
  ]
  let closed_keys = wrapper_keys + workflow_keys + match trains {
    true => common.training.closed_keys + match reference.name { "unet3d" => ["reader.odirect"], _ => [] },
    false => [
      "checkpoint.checkpoint_folder", "checkpoint.num_checkpoints_write", "checkpoint.num_checkpoints_read",
      "checkpoint.mode", "model.parallelism.data",
    ],
  }
  let open_keys = match trains { true => common.training.open_keys, false => [] }

  # The checkpoint within training is DLIO's `workflow.checkpoint`, which is now free.
  division closed { may_change = common.training.closed.may_change + [train.save, model.data_parallel] }
  division open { may_change = common.training.open.may_change + [save.epochs, load.epochs] }

  rule au_floor { when = trains and result.index != 0 }
  rule prefetch_limit { otherwise = warning }

  # A checkpoint result is one run, or two.
  rule checkpoint_run_count for series {
    cites = "2.1.23"
    when = not trains
    require = count(series) <= 2
    message = "a checkpoint result is 1 or 2 runs, not {count(series)}"
  }

  # Each host writes over three times its memory, or else its page cache is cleared before the reads.
  rule cold_restore {
    cites = "4.3.1"
    let written = save.epochs * checkpoint.bytes
    when = not trains
    require = written > 3 * cluster.hosts * cluster.memory or result.load.cache_cleared
    message = "the checkpoints could be read back from the hosts' memory"
  }

  # Checkpoints are synced.
  rule synced {
    cites = "4.3.2"
    when = not trains
    require = save.fsync
    message = "checkpoints must be written with `fsync`"
  }

  # The closed division runs on the model's own number of ranks, or on a subset of 8 of them.
  # From v3.0 only llama3_8b may run on 8.
  rule closed_ranks {
    cites = "4.3.5, 4.6.1"
    when = not trains
    require = (ranks == reference.ranks or allows_subset) and
      checkpoint.data_parallel == reference.checkpoint.data_parallel
    message = "the closed division runs {reference.name} on {reference.ranks} ranks"
    otherwise = open
  }

  # In the closed division each host has at least 4 ranks. The rule's text says more than 4, and its table 4.
  rule ranks_per_host {
    cites = "4.6.2"
    when = not trains
    require = ranks >= 4 * cluster.hosts
    message = "the closed division has at least 4 ranks on each host"
    otherwise = open
  }

  # The open division runs on any number of whole copies of the model.
  rule whole_copies {
    cites = "4.6.4"
    let ranks_per_copy = checkpoint.tensor_parallel * checkpoint.pipeline_parallel
    when = not trains and not allows_subset
    require = mod(ranks, ranks_per_copy) == 0
    message = "{ranks} ranks are no multiple of the {ranks_per_copy} that hold one copy of the model"
    suggest = ranks
  }

  # A run in the closed division has written 10 checkpoints and read 10, in one invocation or two.
  rule ten_of_each {
    cites = "4.7.1"
    when = not trains
    require = result.save.epochs == 10 and result.load.epochs == 10
    message = "the closed division writes 10 checkpoints, and then reads 10"
    otherwise = open
  }

  # An invocation that only reads starts within 30 s of the end of the one that wrote.
  rule prompt_restore {
    cites = "4.7.1"
    when = not trains
    require = result.handover <= 30 s
    message = "the reads started {result.handover} after the writes ended"
  }

  # Reads that seem to start before the writes ended point to clocks that disagree.
  rule clock_skew {
    cites = "4.7.1"
    when = not trains
    require = result.handover >= 0 s
    message = "the reads started before the writes ended; check the hosts' clocks"
    otherwise = warning
  }

  let scored = skip(series, 1)
  score = match [trains, count(scored)] {
    # A warm-up alone has no score.
    [true, 0] => record(au: none),
    _ => match trains { true => training_score, false => checkpoint_score },
  }
  let training_score = record(
    samples_per_second: mean(scored.steady_samples_per_second),
    au: mean(scored.au),
    runs: count(scored),
    samples_per_second_stdev: stdev(scored.steady_samples_per_second),
    bytes_per_second: mean(scored.bytes_per_second),
  )
  let checkpoint_score = record(
    save_seconds: mean(series.save.seconds_per_epoch),
    save_bytes_per_second: mean(series.save.bytes_per_second),
    load_seconds: mean(series.load.seconds_per_epoch),
    load_bytes_per_second: mean(series.load.bytes_per_second),
  )

  let on_s3 = match command.bucket { "" => "", _ => " storage.storage_type=s3 storage.storage_root={command.bucket}" }
  let odirect = match command.is_direct { true => " reader.odirect=True", false => "" }
  let params = match "{command.params}{on_s3}{odirect}" { "" => "", _ => " --params{command.params}{on_s3}{odirect}" }
  let clients = "--hosts ${{HOSTS:?}} --client-host-memory-in-gb {command.memory}"
  let hosts = "{clients} --num-client-hosts {command.hosts}"
  let saves_to = match reference.name { "unet3d" => " --checkpoint-folder {command.checkpoints}", _ => "" }
  let folders = "--data-dir {command.data} --results-dir \"${{RESULTS:?}}\""
  let accelerator_type = "--accelerator-type {command.accelerator}"
  let checkpoints = "--checkpoint-folder {command.checkpoints} --results-dir \"${{RESULTS:?}}\""
  let counts = "--num-checkpoints-write {command.saves} --num-checkpoints-read {command.loads}"
  let llama = match reference.name {
    "llama3_8b" => "llama3-8b",
    "llama3_70b" => "llama3-70b",
    "llama3_405b" => "llama3-405b",
    "llama3_1t" => "llama3-1t",
  }
  mlpstorage = ["# For mlpstorage v2.0. HOSTS lists the clients, with spaces between them."] + match trains {
    true => [
      "mlpstorage training datasize --model {reference.name} {hosts} \\",
      "  {accelerator_type} --max-accelerators {command.ranks} {folders}",
      "mlpstorage training datagen --model {reference.name} --hosts ${{HOSTS:?}} --num-processes {command.ranks} \\",
      "  {folders}{params}",
      "mlpstorage training run --{command.division} --model {reference.name} --loops {runs} {hosts} \\",
      "  {accelerator_type} --num-accelerators {command.ranks} {folders}{saves_to}{params}",
    ],
    false => [
      "mlpstorage checkpointing run --{command.division} --model {llama} {clients} \\",
      "  --num-processes {command.ranks} {counts} {checkpoints}{params}",
    ],
  }
}

import "std/mlperf/common/rules" as common
import "cosmoflow"
import "resnet50"
import "unet3d"

# MLPerf Storage v1.0. A verdict here is a rehearsal, never an official one.
rules mlperf_v1 extends common.training {
  references = [unet3d, resnet50, cosmoflow]

  # The page cache is cleared between runs. Only v1.0 asks for this, in a rule that has no number.
  rule cold_start {
    require = result.cache_cleared
    message = "the page cache was not cleared before the run"
  }

  score = record(
    samples_per_second: mean(series.samples_per_second),
    au: mean(series.au),
    runs: count(series),
    samples_per_second_stdev: stdev(series.samples_per_second),
    bytes_per_second: mean(series.bytes_per_second),
    bytes_per_second_stdev: stdev(series.bytes_per_second),
  )

  let chosen = "--workload {reference.name} --accelerator-type {command.accelerator}"
  let on_s3 = match command.bucket {
    "" => "",
    _ => " --param storage.storage_type=s3 --param storage.storage_root={command.bucket}",
  }
  let params = "--param dataset.data_folder={command.data}{on_s3}{command.each_param}"
  mlpstorage = [
    "# In a checkout of mlcommons/storage v1.0.1. HOSTS lists the clients, with commas between them.",
    "./benchmark.sh datagen --hosts \"${{HOSTS:?}}\" {chosen} --num-parallel {command.ranks} {params}",
    "for run in 1 2 3 4 5; do",
    "  # Clear every client's page cache here.",
    "  ./benchmark.sh run --hosts \"${{HOSTS:?}}\" {chosen} --num-accelerators {command.ranks} \\",
    "    --category {command.division} --results-dir \"${{RESULTS:?}}/run$run\" {params}",
    "done",
  ]
}

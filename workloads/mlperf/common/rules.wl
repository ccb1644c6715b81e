# What all editions of MLPerf Storage ask of a training run. Rules cite the numbers that v3.0 gave them.
import "std/accelerators"

rules training {
  # Each edition replaces some of these.
  let trains = true
  let accelerators = [a100, h100]
  let runs = 5
  let allows_direct = false
  let closed_keys = [
    "dataset.num_files_train", "dataset.num_subfolders_train", "dataset.data_folder", "reader.read_threads",
    "reader.computation_threads", "reader.transfer_size", "reader.prefetch_size", "checkpoint.checkpoint_folder",
    "storage.storage_type", "storage.storage_root", "workflow.generate_data", "workflow.train", "workflow.profiling",
    "profiling.profiler",
  ]
  let open_keys = ["framework", "dataset.format", "dataset.num_samples_per_file", "reader.data_loader"]

  division closed {
    may_change = [
      ranks, accelerator, cluster, dataset.files, dataset.folders, dataset.path, dataset.storage, dataset.names,
      dataset.layout, model.path, model.storage, train.workers, train.prefetch, train.request, train.io,
    ]
  }
  division open {
    may_change = [dataset.format, dataset.samples_per_file, dataset.samples_per_chunk, train.order, train.open]
  }

  # The dataset has files for 500 steps of every accelerator, and for five times the memory of all hosts.
  rule dataset_size for dataset {
    cites = "3.1.2"
    let file_size = dataset.samples_per_file * mean(dataset.sample_size)
    let by_steps = floor(500 * ranks * train.batch / dataset.samples_per_file)
    let by_memory = floor(5 * cluster.hosts * cluster.memory / file_size)
    require = dataset.files >= by_steps and dataset.files >= by_memory
    message = "`{dataset.name}` needs files for 500 steps, and for five times the hosts' memory"
    suggest = dataset.files
  }

  # Hosts that turn out to have more memory than `cluster.memory` declares are held to what they have.
  rule measured_memory for dataset {
    cites = "3.3.1"
    let by_memory = floor(5 * result.memory / (dataset.samples_per_file * mean(dataset.sample_size)))
    when = result.memory > cluster.hosts * (cluster.memory + 1 B)
    require = dataset.files >= by_memory
    message = "the hosts have {result.memory} of memory, and `{dataset.name}` is not five times that"
    suggest = dataset.files
  }

  # The mean AU of each scored run reaches the workload's floor. Single epochs may fall below it.
  rule au_floor {
    cites = "3.3.2"
    when = trains
    require = result.au >= reference.train.min_au
    message = "the accelerators were busy {result.au} of the time, and {reference.train.min_au} is the floor"
  }

  # Every host runs the same number of accelerators.
  rule equal_hosts {
    cites = "3.3.6"
    when = trains
    require = mod(ranks, cluster.hosts) == 0
    message = "{ranks} accelerators do not divide evenly among {cluster.hosts} hosts"
  }

  # The accelerator is one that the edition has configs for. The rules give this no number.
  rule admitted_accelerator {
    when = trains
    require = accelerator.name in accelerators.name
    message = "this edition does not admit `{accelerator.name}`"
  }

  # Reads go through the page cache. From v2.0, unet3d may read with direct I/O instead.
  rule io_mode {
    cites = "3.6.2"
    let is_mapped_format = train.io == mmap and data.format == indexed_binary
    when = trains and not is_mapped_format
    require = train.io == buffered or (train.io == direct and allows_direct)
    message = "this edition does not let {reference.name} read with `io = {train.io}`"
  }

  # DLIO's `prefetch_size` is 0, 1 or 2. Only the checker of v1.0 enforces it.
  rule prefetch_limit {
    cites = "3.6.2"
    let most = match train.order { strict => 2 * train.workers, ready => 2 + ceil(train.workers / train.batch) }
    when = trains
    let allowed = ["reader.prefetch_size=0", "reader.prefetch_size=1", "reader.prefetch_size=2"]
    require = train.prefetch <= most and ("reader.prefetch_size" not in dlio_keys or allowed - dlio_settings != allowed)
    message = "more is read ahead than DLIO's `prefetch_size` of 2 gives"
    otherwise = open
  }

  # In the closed division, a DLIO config's overrides name none of the open division's keys, whatever their values.
  rule closed_overrides {
    cites = "3.6.2"
    let used = open_keys - (open_keys - dlio_overrides)
    require = used == []
    message = "only the open division may override {used}"
    otherwise = open
  }

  # A DLIO config's overrides name only keys that some division allows, whatever their values.
  rule allowed_overrides {
    cites = "3.6.2"
    let others = dlio_overrides - closed_keys - open_keys
    require = others == []
    message = "no division may override {others}"
  }

  # A DLIO config does not put other code in the place of DLIO's, or change which steps count.
  rule reference_code {
    cites = "3.6.2"
    let keys = [
      "reader.reader_classname", "reader.data_loader_classname", "reader.data_loader_sampler",
      "output.metric.exclude_start_steps", "output.metric.exclude_end_steps",
    ]
    let used = keys - (keys - dlio_keys)
    require = used == []
    message = "no division may set {used}"
  }

  # In the closed division, a DLIO config keeps the loader of its framework.
  rule reference_loader {
    cites = "3.6.2"
    let others = ["reader.data_loader=dali", "reader.data_loader=native_dali", "reader.data_loader=custom"]
    require = others - dlio_settings == others
    message = "only the open division may use another data loader"
    otherwise = open
  }

  # A training result is five runs. From v2.0 a warm-up comes before them.
  rule run_count for series {
    cites = "2.1.17"
    when = trains
    require = count(series) == runs
    message = "a result is exactly {runs} runs in a row, not {count(series)}"
  }

  # Every run came to its end, with all its epochs.
  rule finished {
    cites = "2.1.19"
    require = result.complete and (not trains or result.train.epochs == train.epochs)
    message = "the run did not come to its end"
  }

  # All runs have the same accelerators, hosts and dataset.
  rule runs_agree for series {
    cites = "2.1.9"
    let each = series.workload
    let same_data = min(each.data.files) == max(each.data.files) and
      min(each.data.samples_per_file) == max(each.data.samples_per_file)
    require = min(each.ranks) == max(each.ranks) and min(series.hosts) == max(series.hosts) and
      (not trains or same_data)
    message = "the runs differ in their accelerators, hosts or dataset"
  }
}

import "std/accelerators"

param scale = 1
let sample = 2 KiB

rules lab {
  references = [training]
  division closed { may_change = [ranks, dataset.files] }
  division open { may_change = [phase.workers] }

  rule large_enough for dataset { require = dataset.bytes >= 32 KiB; suggest = dataset.files }
  rule keeps_busy for phase { when = phase.name == "train"; require = result.au >= 10% }
  score = record(samples_per_second: mean(series.samples_per_second), au: min(series.au))
}

workload training {
  accelerator = h100
  ranks = 2 * scale
  rules = lab

  dataset data { format = npz; files = 16; samples_per_file = 2; sample_size = normal(sample, stdev: 100 B) }

  phase train {
    read = data | samples | shuffle | shard | group(batch)
    batch = 2
    workers = 2
    order = strict
    compute = match accelerator { h100 => 5 ms, _ => 10 ms }
    epochs = 2
    min_au = 10%
  }
}

workload derived extends training { data.files = 4; train.workers = 3 }

# The training workloads of MLPerf Storage, as its editions share them.
import "std/accelerators"

# How DLIO's two loaders read. `order` chooses: `strict` is PyTorch's, `ready` TensorFlow's.
workload training {
  accelerator = h100
  let is_shuffled = true

  dataset data {}

  phase train {
    read = match [order, is_shuffled] {
      [strict, true] => data | samples | shuffle | shard | group(batch),
      [strict, false] => data | samples | shard(contiguous) | group(batch),
      [ready, true] => data | shuffle | shard,
      [ready, false] => data | shard,
    }
    # What DLIO's `prefetch_size` of 2 comes to.
    prefetch = match order { strict => workers * ceil(2 / workers), ready => 2 + ceil(workers / batch) }
  }
}

workload unet3d extends training {
  dataset data {
    path = "mlperf/unet3d"
    format = npz
    files = 168
    sample_size = normal(146_600_628 B, stdev: 68_341_808 B)
  }

  model checkpoint { path = "mlperf/unet3d_checkpoints"; size = 499_153_191 B }

  phase train {
    order = strict
    batch = 7
    workers = 4
    compute = match accelerator { a100 => 636 ms, h100 => 323 ms, b200 => 162 ms }
    epochs = 5
    min_au = 90%

    phase save { save = checkpoint; every = 2 epochs; after = 5 epochs; fsync = false }
  }
}

workload resnet50 extends training {
  let is_shuffled = false

  dataset data {
    path = "mlperf/resnet50"
    format = tfrecord
    files = 1024
    samples_per_file = 1251
    sample_size = 114_660.07 B
  }

  phase train {
    batch = 400
    workers = 8
    compute = match accelerator { a100 => 435 ms, h100 => 224 ms }
    epochs = 5
    min_au = 90%
  }
}

workload cosmoflow extends training {
  dataset data {
    path = "mlperf/cosmoflow"
    format = tfrecord
    files = 524_288
    sample_size = normal(2_828_486 B, stdev: 71_311 B)
  }

  phase train {
    batch = 1
    workers = 4
    compute = match accelerator { a100 => 5.51 ms, h100 => 3.5 ms }
    epochs = 5
    min_au = 70%
  }
}

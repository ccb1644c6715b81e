# The checkpoint workloads of MLPerf Storage, as v2.0 and v3.0 share them.
import "std/accelerators"

workload llama3 {
  accelerator = h100
  # The data-parallel copies of a run in the closed division.
  let copies = 1
  let ranks_per_copy = checkpoint.tensor_parallel * checkpoint.pipeline_parallel
  ranks = copies * ranks_per_copy

  model checkpoint {
    vocab = 128_256
    # Fewer ranks write their part of the closed division's checkpoint, which the rules call a subset.
    data_parallel = max(copies, ceil(ranks / ranks_per_copy))
  }

  phase save { save = checkpoint; epochs = 10; pause = 5 s }
  # Each of DLIO's ranks reads back only the files that it wrote.
  phase load { load = checkpoint; readers = writers; epochs = 10; pause = 5 s }
}

workload llama3_8b extends llama3 {
  let copies = 8
  model checkpoint {
    path = "mlperf/llama3_8b"
    layers = 32
    hidden = 4096
    ffn = 14_336
    heads = 32
    kv_heads = 8
    zero = 3
  }
}

workload llama3_70b extends llama3 {
  let copies = 8
  model checkpoint {
    path = "mlperf/llama3_70b"
    layers = 80
    hidden = 8192
    ffn = 28_672
    heads = 128
    kv_heads = 8
    tensor_parallel = 8
    zero = 3
  }
}

workload llama3_405b extends llama3 {
  let copies = 2
  model checkpoint {
    path = "mlperf/llama3_405b"
    layers = 126
    hidden = 16_384
    ffn = 53_248
    heads = 128
    kv_heads = 8
    tensor_parallel = 8
    pipeline_parallel = 32
    zero = 1
  }
}

workload llama3_1t extends llama3 {
  let copies = 2
  model checkpoint {
    path = "mlperf/llama3_1t"
    layers = 128
    hidden = 25_872
    ffn = 98_304
    heads = 192
    kv_heads = 32
    tensor_parallel = 8
    pipeline_parallel = 64
    zero = 1
  }
}

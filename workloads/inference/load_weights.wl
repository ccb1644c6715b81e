# Multiplies the model's layers and its vocabulary. 1 is 1 GB, and 16 is Llama 3 8B.
param scale = 1

# A cold start of a model server: all its replicas load their weights at once, in each of four ways.
# To load your own model, add `--data FOLDER --set 'weights.existing="*.safetensors"'`.
workload load_weights {
  ranks = 2

  model llm {
    layers = 2 * scale
    hidden = 4096
    ffn = 14_336
    heads = 32
    kv_heads = 8
    vocab = 8016 * scale
    weights = bf16
    tensor_parallel = 2 - mod(ranks, 2)
  }
  dataset weights {
    format = safetensors
    weights_of = llm
    path = match existing { none => "load_weights/safetensors", _ => none }
  }

  # Each replica takes `llm.tensor_parallel` ranks.
  let servers = ranks / llm.tensor_parallel

  # Parallel streaming, as with Run:ai's Model Streamer: a replica's ranks share out the bytes, with 16 threads each.
  # The exchange of the tensors between the accelerators is left out.
  phase load {
    read = weights | blocks(2 MiB) | shard(contiguous)
    replicas = servers
    workers = 16
    request = 2 MiB
  }

  # The safetensors library's default: every rank maps every file, and copies its slice of each tensor.
  phase mapped { read = weights | samples | shard(slices); replicas = servers; io = mmap }

  # vLLM's `eager` strategy: every rank reads each file whole.
  phase whole_files { read = weights; replicas = servers; request = 64 MiB }

  # vLLM's `prefetch` strategy: a replica's ranks read the files into the page cache, and then map them.
  phase prefetching { read = weights | shard; replicas = servers; request = 16 MiB }
  phase prefetched extends mapped { cache = keep }
}

# Multiplies the requests. 1 takes about 4 GB.
param scale = 1

# A small chat server that offloads its KV cache to storage. Its objects are written whole, synced and read cold.
# The lengths and the counts of reads are assumptions. `std/mlperf/v3.0/kv_cache` is MLPerf Storage's benchmark.
workload kv_cache {
  # Llama 3.1 8B: layers, KV heads, head size, keys and values, and fp16. The 70B model takes 320 KiB.
  let token = 32 * 8 * 128 * 2 * 2 B
  let requests = 16 * scale

  dataset entries {
    format = npy
    files = requests
    sample_size = uniform(128 * token, 2752 * token)
  }
  dataset earlier_turns extends entries { files = 4 * scale; seed = 1 }

  phase serve {
    # A request reads an earlier turn's entry and writes its own. It reads that once, and again for each 32 new tokens.
    each = [recall, put, get, get, get, get]
    workers = 16

    phase recall { read = earlier_turns | draw(requests) | shard; io = direct }
    phase put { write = entries | shard }
    phase get { read = entries | shard }
  }
}

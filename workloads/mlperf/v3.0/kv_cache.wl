# The bytes that each client may keep on the storage. The official benchmark fills 95% of the free space.
param capacity = 1 TB

# Scales every object, and the CPU tier. Only 1 is the benchmark.
param scale = 1

# The length of each option.
param seconds = 300 s

# The bytes of a token: layers, KV heads, head size, keys and values, and fp16.
let llama3_8b_token = scale * 32 * 8 * 128 * 2 * 2 B
let llama3_70b_token = scale * 80 * 8 * 128 * 2 * 2 B

# A user chats, codes or works on documents, each equally likely, and keeps a think time from that kind's range:
# 0.1 to 0.5 s, 0.2 to 1 s, or 0.3 to 1.5 s. These are the mean requests a second over those ranges.
let chat_rate = 4.02
let coding_rate = 2.01
let document_rate = 1.34
let user_rate = (chat_rate + coding_rate + document_rate) / 3 / 1 s

# A request takes 25% to 100% of its user's tokens. These four shares stand for that range, whose mean is 62.5%.
let a = 34.375%
let b = 53.125%
let c = 71.875%
let d = 90.625%

# A request reads its object once, and again for each 32 tokens that it generates, rounded up.
let chat_tokens = 62.5% * (50 + 200) / 2
let coding_tokens = 62.5% * (100 + 500) / 2
let document_tokens = 62.5% * (200 + 800) / 2
let chat_reads = 1.5 + chat_tokens / 32
let coding_reads = 1.5 + coding_tokens / 32
let document_reads = 1.5 + document_tokens / 32
let reads_by_class = [
  chat_reads, chat_reads, chat_reads, chat_reads, coding_reads, coding_reads, coding_reads, coding_reads,
  document_reads, document_reads, document_reads, document_reads,
]
let tokens_per_request = (chat_rate * chat_tokens + coding_rate * coding_tokens + document_rate * document_tokens) /
  (chat_rate + coding_rate + document_rate)

# One object for each request. The contexts of the three kinds have 512 to 4,096, 4,096 to 25,000 and 4,096 to 16,384 tokens.
dataset kv_objects {
  let kv_size = llama3_8b_token
  format = npy
  sample_sizes = [
    uniform(a * 512 * kv_size, a * 4096 * kv_size),
    uniform(b * 512 * kv_size, b * 4096 * kv_size),
    uniform(c * 512 * kv_size, c * 4096 * kv_size),
    uniform(d * 512 * kv_size, d * 4096 * kv_size),
    uniform(a * 4096 * kv_size, a * 25_000 * kv_size),
    uniform(b * 4096 * kv_size, b * 25_000 * kv_size),
    uniform(c * 4096 * kv_size, c * 25_000 * kv_size),
    uniform(d * 4096 * kv_size, d * 25_000 * kv_size),
    uniform(a * 4096 * kv_size, a * 16_384 * kv_size),
    uniform(b * 4096 * kv_size, b * 16_384 * kv_size),
    uniform(c * 4096 * kv_size, c * 16_384 * kv_size),
    uniform(d * 4096 * kv_size, d * 16_384 * kv_size),
  ]
  size_weights = [
    chat_rate, chat_rate, chat_rate, chat_rate, coding_rate, coding_rate, coding_rate, coding_rate, document_rate,
    document_rate, document_rate, document_rate,
  ]
  seed = 42
}

# The benchmark remembers 1,000 conversations, and 20% of the requests start a new one. So a conversation is forgotten
# once 5,000 later requests have arrived.
let remembered_requests = 1000 / 20%

# The KV cache of an LLM server, in the three options of MLPerf Storage v3.0. Each rank is one client.
# It has a thread for each user, and the users' requests arrive whether or not their earlier ones are done.
workload kv_cache {
  rules = mlperf_v3_kv_cache
  seed = 42

  # There are more objects than the users can ask for in time.
  let objects_per_user = ceil(1.2 * user_rate * seconds)
  # A directory takes only datasets of one shape.
  let directory = match scale {
    1 => "mlperf/kv_cache/ranks_{ranks}",
    _ => "mlperf/kv_cache/ranks_{ranks}_scale_{scale}",
  }
  dataset objects_8b extends kv_objects {
    path = "{directory}/8b"
    files = ranks * 200 * objects_per_user
    folders = ranks
  }
  dataset objects_70b extends kv_objects {
    let kv_size = llama3_70b_token
    path = "{directory}/70b"
    files = ranks * 70 * objects_per_user
    folders = ranks
  }

  # Llama 3.1 8B for 200 users, with every object on storage.
  phase option_1 {
    each = [recall_1, prefill_1, decode_1, evict_1]
    workers = 200
    rate = ranks * workers * user_rate
    arrivals = random
    duration = seconds
    request = 4 MiB
    open = per_unit
    phase recall_1 { read = objects_8b | shard; continues = 80%; forget_after = ranks * remembered_requests / rate }
    phase prefill_1 { write = objects_8b | shard; concurrency = 16 }
    phase decode_1 { read = objects_8b | shard; times = reads_by_class; max_size = 9999 * llama3_8b_token }
    phase evict_1 { delete = objects_8b | shard; capacity = capacity }
  }

  # Llama 3.1 8B for 100 users, behind a CPU tier of 4 GiB that spills when it is 80% full.
  phase option_2 {
    each = [recall_2, prefill_2, decode_2, evict_2]
    workers = 100
    rate = ranks * workers * user_rate
    arrivals = random
    duration = seconds
    request = 4 MiB
    open = per_unit
    pause = 30% * seconds
    phase recall_2 { read = objects_8b | shard; continues = 80%; forget_after = ranks * remembered_requests / rate }
    phase prefill_2 { write = objects_8b | shard; concurrency = 16; memory = 80% * scale * 4 GiB }
    phase decode_2 { read = objects_8b | shard; times = reads_by_class; max_size = 9999 * llama3_8b_token }
    phase evict_2 { delete = objects_8b | shard; capacity = capacity }
  }

  # Llama 3.1 70B for 70 users, with every object on storage.
  phase option_3 {
    each = [recall_3, prefill_3, decode_3, evict_3]
    workers = 70
    rate = ranks * workers * user_rate
    arrivals = random
    duration = seconds
    request = 4 MiB
    open = per_unit
    pause = 30% * seconds
    phase recall_3 { read = objects_70b | shard; continues = 80%; forget_after = ranks * remembered_requests / rate }
    phase prefill_3 { write = objects_70b | shard; concurrency = 4 }
    phase decode_3 { read = objects_70b | shard; times = reads_by_class; max_size = 9999 * llama3_70b_token }
    phase evict_3 { delete = objects_70b | shard; capacity = capacity }
  }
}

# The KV cache benchmark of MLPerf Storage v3.0. A verdict here is a rehearsal, never an official one.
rules mlperf_v3_kv_cache {
  references = [kv_cache]

  division closed { may_change = [ranks, cluster, dataset.path, dataset.storage, phase.capacity] }
  division open {
    may_change = [
      seed, dataset.seed, dataset.files, dataset.sample_sizes, dataset.size_weights, phase.workers, phase.users,
      phase.rate, phase.duration, phase.pause, phase.think, phase.memory, phase.times, phase.max_size, phase.continues,
      phase.forget_after,
    ]
  }

  # A result in the closed division is three trials.
  rule three_trials for series {
    cites = "6.3.2.1"
    require = count(series) == 3
    message = "the closed division has exactly 3 trials, not {count(series)}"
    otherwise = open
  }

  # Every trial ran all three options to their end.
  rule all_options {
    cites = "6.3.1.1"
    require = result.complete and result.option_1.epochs + result.option_2.epochs + result.option_3.epochs == 3
    message = "the run did not finish all three options"
  }

  # Every host has the same number of clients.
  rule equal_clients {
    cites = "6.3.3.1"
    require = mod(ranks, cluster.hosts) == 0
    message = "{ranks} clients do not divide evenly among {cluster.hosts} hosts"
  }

  # The CPU tier did not hold all objects.
  rule reaches_storage {
    cites = "6.3.4.4"
    when = result.option_2.epochs > 0
    require = result.option_2.write_bytes_per_second > 0 B/s
    message = "option 2 was served from memory alone, so it measured no storage"
    otherwise = open
  }

  # Results are saved on another file system than the one under test.
  rule kv_results_elsewhere {
    cites = "6.4.1"
    require = not result.shares_file_system
    message = "the results were saved on the file system under test; give `--out` a folder on another"
  }

  score = record(
    option_1_read_bytes_per_second: mean(series.option_1.read_bytes_per_second),
    option_1_write_bytes_per_second: mean(series.option_1.write_bytes_per_second),
    option_1_tokens_per_second: tokens_per_request * mean(series.option_1.turns_per_storage_second),
    option_1_read_p95_seconds: max(series.option_1.read_p95),
    option_1_write_p95_seconds: max(series.option_1.sync_p95),
    option_2_read_bytes_per_second: mean(series.option_2.read_bytes_per_second),
    option_2_write_bytes_per_second: mean(series.option_2.write_bytes_per_second),
    option_2_tokens_per_second: tokens_per_request * mean(series.option_2.turns_per_storage_second),
    option_2_read_p95_seconds: max(series.option_2.read_p95),
    option_2_write_p95_seconds: max(series.option_2.sync_p95),
    option_3_read_bytes_per_second: mean(series.option_3.read_bytes_per_second),
    option_3_write_bytes_per_second: mean(series.option_3.write_bytes_per_second),
    option_3_tokens_per_second: tokens_per_request * mean(series.option_3.turns_per_storage_second),
    option_3_read_p95_seconds: max(series.option_3.read_p95),
    option_3_write_p95_seconds: max(series.option_3.sync_p95),
  )

  mlpstorage = [
    "# For mlpstorage v3.0. HOSTS lists the clients, with spaces between them.",
    "mlpstorage init \"${{ORGANISATION:?}}\" \"${{RESULTS:?}}\"",
  ] + match command.division { "closed" => [], _ => ["# Add the flags for what you have changed."] } + [
    "mlpstorage {command.division} kvcache run --hosts ${{HOSTS:?}} --num-processes {command.ranks} \\",
    "  --systemname \"${{SYSTEM:?}}\" --cache-dir {command.data} --results-dir \"${{RESULTS:?}}\"",
  ]
}

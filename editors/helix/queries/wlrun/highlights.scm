; Generated from nvim/queries/wlrun/highlights.scm by `npm run words`.

(comment) @comment

"import" @keyword.control.import
"match" @keyword.control.conditional
["as" "let" "param" "extends" "for"] @keyword
["and" "or" "not" "in"] @keyword.operator
["=" "=>" "|" "==" "!=" "<" "<=" ">" ">=" "+" "-" "*" "/"] @operator
["," ";" ":" "."] @punctuation.delimiter
["(" ")" "[" "]"] @punctuation.bracket
(body ["{" "}"] @punctuation.bracket)
(arms ["{" "}"] @punctuation.bracket)
(interpolation ["{" "}"] @punctuation.special)

[(text) "\""] @string
(escape) @constant.character.escape
(number) @constant.numeric
(boolean) @constant.builtin.boolean
[(none) (wildcard)] @constant.builtin

(import alias: (identifier) @namespace)
(binding name: (identifier) @variable)
(block name: (identifier) @type)
(block base: (path (identifier) @type))
(member name: (identifier) @variable.other.member)
(named_argument label: (identifier) @variable.parameter)

((block kind: (identifier) @keyword.storage.type)
  (#any-of? @keyword.storage.type ; kinds
    "accelerator" "cluster" "column" "dataset" "division" "model" "phase" "rule" "rules" "service" "storage"
    "workload"))

((block subject: (identifier) @type.builtin)
  (#any-of? @type.builtin ; subjects
    "dataset" "phase" "series" "workload"))

((field name: (path (identifier) @variable.other.member .))
  (#any-of? @variable.other.member ; fields
    "accelerator" "after" "aggregators" "all_reduce" "arrays" "arrivals" "background" "backing" "bandwidth"
    "barrier" "batch" "block" "buffer" "cache" "capacity" "caveat" "chunk_shape" "cites" "cluster" "column_layout"
    "column_order" "compress_ratio" "compression" "compute" "concurrency" "continues" "copy" "cores" "count"
    "coverage" "credentials" "data_parallel" "datasync" "decode" "decoded_size" "dedup_ratio" "default_data"
    "delete" "deliver" "depth" "devices" "directories" "duration" "each" "encryption" "endpoints" "epochs" "every"
    "existing" "experts" "ffn" "file_size" "files" "first_request" "folders" "footer_request" "forget_after"
    "format" "fsync" "handover" "head_size" "header" "heads" "hidden" "hosts" "interconnect" "io" "iops" "jobs"
    "keep" "kms_key" "kv_heads" "latency" "layers" "layout" "leaves_only" "length" "link" "link_shared_by" "list"
    "load" "max_p99" "max_size" "may_change" "memory" "message" "min_au" "min_workers" "mix" "mkdir" "mlpstorage"
    "names" "network" "on_error" "open" "open_latency" "open_sync" "optimizer" "order" "otherwise" "parameters"
    "part_size" "partitions" "path" "pause" "persistent_workers" "pipeline_parallel" "popularity" "prefetch"
    "prefill" "preprocess" "preprocess_sleeps" "ranks" "rate" "read" "read_ahead" "readers" "receive_rate"
    "references" "region" "rename" "replicas" "request" "requester_pays" "require" "reshuffle" "retries" "rules"
    "sample_size" "sample_sizes" "sample_time" "samples_per_chunk" "samples_per_file" "samples_per_shard" "save"
    "scale_every" "scope" "score" "seed" "sent_size" "served_by" "shape" "share" "shift" "size" "size_weights"
    "skip_lines" "slowdown" "staging" "startup" "stat" "steps" "storage" "stragglers" "stream_seed" "suggest"
    "sync_every" "tensor_parallel" "think" "threads" "tied_embeddings" "timeout" "times" "to" "transform"
    "tree_branches" "tree_depth" "type" "upload_concurrency" "url" "users" "verify_tls" "virtual_hosted" "vocab"
    "warmup" "weights" "weights_of" "when" "workers" "write" "write_bandwidth" "writers" "zero"))

((reference) @constant.builtin
  (#any-of? @constant.builtin ; words
    "adios2" "all" "anonymous" "arrow" "at_start" "auto" "bf16" "bfloat16" "buffered" "cold" "cold_once"
    "contiguous" "count" "csv" "cuda" "declared" "direct" "distributed" "dlio" "dlio_exact" "dsse_kms" "emulated"
    "environment" "even" "fail" "flat" "float16" "float32" "float64" "fp16" "fp32" "fp64" "fp8" "full" "gds" "gzip"
    "hdf5" "host" "indexed_binary" "instance" "instant" "int16" "int32" "int64" "int8" "jpeg" "jsonl" "keep" "lmdb"
    "lz4" "map" "mds" "mmap" "mpiio" "none" "npy" "npz" "orc" "parquet" "per_file" "per_sample" "per_unit" "png"
    "popular" "random" "raw" "ready" "round_robin" "safetensors" "shared" "slices" "snappy" "sse_c" "sse_kms"
    "sse_s3" "strict" "tfrecord" "torch_save" "uint16" "uint32" "uint64" "uint8" "unlimited" "verify" "webdataset"
    "whole" "writers" "zarr" "zstd"))

((call name: (identifier) @function.builtin)
  (#any-of? @function.builtin ; functions
    "all" "any" "ceil" "count" "floor" "hot" "keep" "lognormal" "max" "mean" "min" "mod" "mpiio" "normal" "record"
    "skip" "some" "stdev" "sum" "uniform" "zipf"))

((stage name: (identifier) @function.builtin)
  (#any-of? @function.builtin ; stages
    "blocks" "chunks" "coalesce" "draw" "group" "interleave" "pack" "partitions" "repeat" "reverse" "samples"
    "select" "shard" "shuffle" "skip" "slice" "stride" "take" "tree"))

((stage name: (identifier) @function.builtin)
  (#any-of? @function.builtin ; kernels
    "boxcox" "bucketize" "clamp" "first" "hash" "intersect" "logit" "ngram" "one_hot"))

((unit . (identifier) @_word) @type.builtin
  (#any-of? @_word ; units
    "B" "GB" "GiB" "KB" "KiB" "MB" "MiB" "PB" "PiB" "TB" "TiB" "epoch" "epochs" "h" "host" "hosts" "kB" "min" "ms"
    "ns" "s" "step" "steps" "us" "µs" "μs"))

((unit) @type.builtin
  (#any-of? @type.builtin "%" "/s"))

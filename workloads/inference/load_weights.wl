# Multiplies the files. 1 is 1 GiB; 15 is about as much as Llama 3 8B in fp16.
param scale = 1

# A server's cold start: its ranks share out the tensors of a model in safetensors files.
# The tensors are square matrices of Llama 3 8B's hidden size. That they are all alike, and the rest, are assumptions.
workload load_weights {
  ranks = 2

  dataset weights {
    format = safetensors
    files = 4 * scale
    samples_per_file = 8
    shape = [4096, 4096]
    type = float16
  }

  phase load {
    read = weights | samples | shard(contiguous)
    workers = 4
    request = 16 MiB
  }
}

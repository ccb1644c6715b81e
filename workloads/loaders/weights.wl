# An example, which a `dataset data` in your workload replaces.
dataset data { format = safetensors; files = 2; samples_per_file = 8; shape = [2048, 4096]; type = float16 }

# One replica loads a model's weights, file after file, as `safetensors.torch.load_file` does.
workload weights {
  phase load {
    read = data
    # `torch.load` reads the files instead, with `io = buffered`.
    io = mmap
  }
}

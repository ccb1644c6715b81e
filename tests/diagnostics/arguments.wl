import "std/accelerators"

workload w {
  accelerator = v100
  dataset data { format = raw; file_size = normal(1 MB, sigma: 1 kB) }
  phase a { read = data | stride(4, take: 5) }
  phase b { read = data | group }
  phase c { read = data; batch = 1; compute = match accelerator { h100 => 5 ms, a100 => 7 ms } }
}

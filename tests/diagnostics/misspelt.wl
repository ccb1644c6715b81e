import "std/accelerators"

workload w {
  accelerator = h1000
  datset extra { format = raw }
  dataset data {
    format = parqet
    sampel_size = 1 MB
    files = flor(7 / 2)
  }
  phase train {
    read = data | shufle
    request = 64 kb
    io = "direct"
    batch = data.file
  }
}

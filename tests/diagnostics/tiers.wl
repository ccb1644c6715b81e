storage hdd { url = "slow" }
storage unbounded { backing = hdd }
storage unbacked { capacity = 1 GB }
storage stacked { capacity = 1 GB; backing = ssd }
storage ssd { url = "fast"; capacity = 1 GB; backing = hdd }

workload w {
  dataset a { format = raw; file_size = 1 kB; storage = unbounded }
  dataset b extends a { storage = unbacked }
  dataset c extends a { storage = stacked }
  dataset remote extends a { storage = ssd }
  dataset unlike extends a { storage = hdd; file_size = 2 kB }
  dataset plain extends a { storage = hdd }

  phase mapped { read = remote; io = mmap }
  phase nowhere { copy = plain }
  phase different { copy = plain; to = unlike }
}

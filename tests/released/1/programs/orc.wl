workload formats {
  dataset orc_plain {
    format = orc
    samples_per_file = 8
    column a { type = int64; count = 2 }
  }

  phase scan { read = orc_plain; decode = verify }
}

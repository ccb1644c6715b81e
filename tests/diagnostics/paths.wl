workload w {
  dataset outside { format = raw; file_size = 1 MB; path = "../data"; names = "plain" }
  dataset outer { format = raw; file_size = 1 MB; path = "data" }
  dataset inner { format = raw; file_size = 1 MB; path = "data/inner" }
  phase scan { read = outer }
}

workload w {
  rules = lab
  dataset data { format = raw; file_size = 1 MB }
  phase scan { read = data }
}

rules lab {
  references = [w]
  division closed { may_change = [ranks] }
  rule empty {}
  rule elsewhere { require = true; otherwise = opne }
  rule wordy { require = true; suggest = dataset.format }
  rule odd for dataste { require = true }
}

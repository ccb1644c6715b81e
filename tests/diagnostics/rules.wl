workload w {
  rules = lab
  dataset data { format = raw; file_size = 1 MB }
  phase scan { read = data }
}

rules lab {
  references = [w]
  division closed { may_change = [ranks] }
  rule misspelt for phase { require = result.ua >= 90% }
  rule no_dataset { require = dataset.files > 1 }
  rule no_condition { require = ranks }
  rule unreached { when = false; require = rank > 1 }
}

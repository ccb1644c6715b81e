workload w {
  dataset data { format = raw; file_size = 1 MiB }

  phase lopsided {
    mix = [a, b]
    phase a { read = data; share = 70% }
    phase b { read = data; share = 20%; workers = 2 }
  }
  phase forgetful {
    each = [c]
    phase c { read = data }
    phase d { read = data }
  }
  phase stepped {
    each = [e]; compute = 4 ms
    phase e { read = data; share = 100% }
  }
  phase lone { read = data; share = 50% }
}

workload w {}
}

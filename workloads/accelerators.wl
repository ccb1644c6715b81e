# The accelerators that workloads emulate. Device memory is sold as "GB" but counted in binary units.
# `link` is PCIe, and `interconnect` is NVLink or Infinity Fabric: both nominal, and in one direction.

# NVIDIA V100, the 32 GB model.
accelerator v100 { memory = 32 GiB; link = 16 GB/s; interconnect = 150 GB/s }

# NVIDIA A100, the 80 GB model.
accelerator a100 { memory = 80 GiB; link = 32 GB/s; interconnect = 300 GB/s }

# NVIDIA H100 SXM.
accelerator h100 { memory = 80 GiB; link = 64 GB/s; interconnect = 450 GB/s }

# NVIDIA H200.
accelerator h200 { memory = 141 GiB; link = 64 GB/s; interconnect = 450 GB/s }

# NVIDIA B200.
accelerator b200 { memory = 180 GiB; link = 64 GB/s; interconnect = 900 GB/s }

# AMD Instinct MI355X.
accelerator mi355 { memory = 288 GiB; link = 64 GB/s; interconnect = 537.6 GB/s }

# The accelerators that workloads emulate. Device memory is sold as "GB" but counted in binary units.

# NVIDIA V100, the 32 GB model.
accelerator v100 { memory = 32 GiB }

# NVIDIA A100, the 80 GB model.
accelerator a100 { memory = 80 GiB }

# NVIDIA H100 SXM.
accelerator h100 { memory = 80 GiB }

# NVIDIA H200.
accelerator h200 { memory = 141 GiB }

# NVIDIA B200.
accelerator b200 { memory = 180 GiB }

# AMD Instinct MI355X.
accelerator mi355 { memory = 288 GiB }

import "std/loaders/megatron" as single

# Examples, which datasets of the same names in your workload replace.
dataset web extends single.data {}
dataset books extends single.data {}

# Megatron's `BlendedDataset` of two corpora. For another blend, change the members of `train`.
workload megatron_blend extends single.megatron {
  phase train {
    read = none
    mix = [from_web, from_books]

    # Each `share` is a weight in `--data-path`.
    phase from_web { share = 70%; read = web | samples | shuffle | pack(window) | shuffle | shard }
    phase from_books { share = 30%; read = books | samples | shuffle | pack(window) | shuffle | shard }
  }
}

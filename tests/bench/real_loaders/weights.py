"""weights.py FILE RANK RANKS: copies one tensor-parallel rank's weights out of a safetensors file, as vLLM does."""

import sys

from safetensors import safe_open

CUT_BY_COLUMNS = ("o_proj.weight", "down_proj.weight")


def fetched_bytes() -> int:
    with open("/proc/self/io") as counters:
        return next(int(line.split()[1]) for line in counters if line.startswith("read_bytes"))


def load(path: str, rank: int, ranks: int) -> None:
    with safe_open(path, framework="pt") as weights:
        for name in weights.offset_keys():
            tensor = weights.get_tensor(name)
            if tensor.dim() > 1:
                tensor = tensor.chunk(ranks, dim=int(name.endswith(CUT_BY_COLUMNS)))[rank]
            tensor.clone()


if __name__ == "__main__":
    # PyTorch is imported first, so that its libraries do not count as bytes of the model.
    import torch

    torch.ones(2, 2).clone()
    before = fetched_bytes()
    load(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
    print(fetched_bytes() - before)

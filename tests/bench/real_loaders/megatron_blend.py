"""Megatron-Core's blend of two indexed corpora, in which a sample is a window over shuffled documents."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from megatron.core.datasets.blended_megatron_dataset_builder import BlendedMegatronDatasetBuilder
from megatron.core.datasets.gpt_dataset import GPTDataset, GPTDatasetConfig
from megatron.core.datasets.indexed_dataset import IndexedDatasetBuilder
from torch import distributed
from torch.testing._internal.distributed import fake_pg  # noqa: F401 (It is a process group with no sockets.)
from torch.utils.data import Subset

from .common import RANDOM, Job, data_loader

WEIGHTS = {"books": 0.3, "web": 0.7}
VOCABULARY = 50_257
SEQUENCE = 2048


def write(folder: Path) -> None:
    for name in WEIGHTS:
        builder = IndexedDatasetBuilder(str(folder / f"{name}.bin"), dtype=np.uint16)
        for length in RANDOM.integers(500, 3500, size=100_000):
            builder.add_document(RANDOM.integers(VOCABULARY, size=length, dtype=np.uint16), [length])
        builder.finalize(str(folder / f"{name}.idx"))


def batches(folder: Path, job: Job) -> Iterable[object]:
    samples = job.batch * (job.steps or 0)
    distributed.init_process_group("fake", rank=0, world_size=1, store=distributed.HashStore())
    cache = tempfile.TemporaryDirectory()
    config = GPTDatasetConfig(
        random_seed=1,
        sequence_length=SEQUENCE,
        blend=([str(folder / name) for name in WEIGHTS], list(WEIGHTS.values())),
        split="100,0,0",
        path_to_cache=cache.name,
        tokenizer=SimpleNamespace(eod=0, vocab_size=VOCABULARY, unique_identifiers={}),
        reset_position_ids=False,
        reset_attention_mask=False,
        eod_mask_loss=False,
        create_attention_mask=False,
    )
    train, _, _ = BlendedMegatronDatasetBuilder(GPTDataset, [samples, 0, 0], lambda: True, config).build()
    with cache:
        yield from data_loader(Subset(train, range(samples)), job)

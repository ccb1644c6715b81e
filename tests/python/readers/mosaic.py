"""Imports the shard writer and reader of `mosaicml-streaming` without PyTorch and the cloud clients.

The parent packages are replaced by empty ones, so that their imports do not run. The format's own code is unchanged.
"""

import importlib
import importlib.util
import json
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace


def replace(name, **attributes):
    sys.modules[name] = ModuleType(name)
    vars(sys.modules[name]).update(attributes)


def local_uploader(out, *_):
    Path(out).mkdir(parents=True, exist_ok=True)
    return SimpleNamespace(local=out, remote=None, upload_file=lambda _: None)


(package,) = importlib.util.find_spec("streaming").submodule_search_locations
replace("streaming", __path__=[package])
replace("streaming.base", __path__=[f"{package}/base"])
replace("streaming.base.util", bytes_to_int=int)
replace("streaming.base.storage.upload", CloudUploader=SimpleNamespace(get=local_uploader))
unused = [name for name in ("brotli", "snappy", "xxhash") if name not in sys.modules]
for name in unused:
    replace(name, algorithms_available=set())
formats = importlib.import_module("streaming.base.format")
decompress = importlib.import_module("streaming.base.compression").decompress
for name in unused:
    del sys.modules[name]


def write(folder, columns, samples, **settings):
    with formats.MDSWriter(out=str(folder), columns=columns, **settings) as writer:
        for sample in samples:
            writer.write(sample)


def shards(folder, cache):
    """A reader of each shard in `index.json`. Shards are unpacked into `cache`, as `StreamingDataset` does."""
    index = json.loads((folder / "index.json").read_text())
    assert index["version"] == 2
    for shard in index["shards"]:
        stored = shard["zip_data"] or shard["raw_data"]
        data = (folder / stored["basename"]).read_bytes()
        plain = decompress(shard["compression"], data)
        assert (len(data), len(plain)) == (stored["bytes"], shard["raw_data"]["bytes"])
        path = cache / shard["raw_data"]["basename"]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(plain)
        yield formats.reader_from_json(str(cache), None, shard)


def read(folder, cache):
    return [shard[row] for shard in shards(folder, cache) for row in range(len(shard))]

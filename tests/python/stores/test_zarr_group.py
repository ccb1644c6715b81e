"""A Zarr group on S3 is one file, whose samples span its arrays."""

import zlib

import numpy as np
import pytest
import zarr


@pytest.mark.parametrize("folder", ["", "/all.zarr"])
def test_a_sample_reads_each_array_of_the_group(s3, folder):
    arrays = {"obs/image": np.arange(600, dtype="u2").reshape(6, 100), "label": np.arange(1, 7)}
    group = zarr.open_group(s3.folder / "all.zarr", mode="w")
    group.create_array("obs/image", data=arrays["obs/image"], chunks=(1, 100), shards=(3, 100))
    group.create_array("label", data=arrays["label"], chunks=(2,))
    for path in (s3.folder / "all.zarr").rglob("*"):
        if path.is_file():
            s3.put(path.relative_to(s3.folder).as_posix(), path.read_bytes())
    s3.workload('dataset data { existing = "**/*" }\nphase p { read = data | samples | shuffle; decode = verify }')
    (phase,) = s3.run("exec", data=s3.url + folder)["phases"]
    expected = sum(zlib.crc32(row.tobytes()) for array in arrays.values() for row in array)
    assert (phase["samples"], phase["requests"], int(phase["checksum"], 16)) == (6, 12, expected)

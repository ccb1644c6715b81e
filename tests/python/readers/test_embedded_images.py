"""`decode = full` decodes the images inside shards and rows to as many pixels as Pillow does."""

import io

import lmdb
import mosaic
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import webdataset
from conftest import checksum
from PIL import Image
from tfrecord.writer import TFRecordWriter

LABEL = b"a cat"


def encoded(mode, kind, height, **settings):
    noise = np.random.default_rng(height).integers(0, 256, (height, 50, 3), np.uint8)
    out = io.BytesIO()
    Image.fromarray(noise).convert(mode).save(out, kind, **settings)
    return out.getvalue()


IMAGES = [
    encoded("RGB", "jpeg", 30),
    encoded("L", "jpeg", 31, progressive=True),
    # This image has no JFIF segment.
    encoded("CMYK", "jpeg", 32),
    encoded("RGBA", "png", 33),
    encoded("P", "png", 34),
]


def pixels(image):
    return np.asarray(Image.open(io.BytesIO(image))).size


def write_webdataset(existing, values):
    with webdataset.TarWriter(str(existing / "a.tar")) as writer:
        for index, value in enumerate(values):
            writer.write({"__key__": f"{index}", "jpg": value, "txt": LABEL})


def write_tfrecord(existing, values):
    writer = TFRecordWriter(str(existing / "a.tfrecord"))
    for value in values:
        writer.write({"image/encoded": (value, "byte"), "label": (LABEL, "byte")})
    writer.close()


def write_mds(existing, values):
    samples = [{"image": value, "label": LABEL} for value in values]
    mosaic.write(existing.folder, {"image": "bytes", "label": "bytes"}, samples, compression="zstd")


def write_lmdb(existing, values):
    with lmdb.open(str(existing / "a.lmdb"), subdir=False, lock=False) as env, env.begin(write=True) as writing:
        for index, value in enumerate(values):
            writing.put(b"image %d" % index, value)
            writing.put(b"label %d" % index, LABEL)


def place_in_lmdb(path, wanted):
    """Every value is a sample, and the samples are numbered in the order in which they lie in the file."""
    with lmdb.open(str(path), subdir=False, lock=False, readonly=True) as env, env.begin(buffers=True) as reading:
        by_address = sorted((np.frombuffer(value, np.uint8).ctypes.data, bytes(value)) for _, value in reading.cursor())
    return [value for _, value in by_address].index(wanted)


def hugging_face_table(values):
    return pa.table({"image": [{"bytes": value, "path": LABEL.decode()} for value in values]})


def write_parquet(existing, values):
    pq.write_table(hugging_face_table(values), existing / "a.parquet", row_group_size=2)


def write_parquet_lists(existing, values):
    frames = pa.array([[LABEL, value] for value in values], pa.list_(pa.large_binary()))
    pq.write_table(pa.table({"frames": frames}), existing / "a.parquet")


def write_arrow(existing, values):
    table = hugging_face_table(values)
    with pa.ipc.new_stream(existing / "a.arrow", table.schema) as writer:
        writer.write_table(table, max_chunksize=2)


WRITERS = [write_webdataset, write_tfrecord, write_mds, write_lmdb, write_parquet, write_parquet_lists, write_arrow]
each_format = pytest.mark.parametrize("write", WRITERS)


@each_format
def test_images_count_with_their_pixels(existing, write):
    write(existing, IMAGES)
    expected = sum(pixels(image) + len(LABEL) for image in IMAGES)
    # A compressed shard can be read only as a whole.
    singly = [] if write is write_mds else [("data | samples | shuffle", "workers = 3")]
    for stream, settings in [("data", ""), ("data", "request = 1000 B; depth = 3"), *singly]:
        assert existing.read(stream, "full", settings)["decoded_bytes"] == expected, (stream, settings)


@each_format
def test_values_that_start_as_a_jpeg_does_by_chance_stay_bytes(existing, write):
    generator = np.random.default_rng(5)
    values = [b"\xff\xd8\xff", *(b"\xff\xd8\xff" + generator.bytes(3000) for _ in range(8))]
    write(existing, values)
    assert existing.read(decode="full")["decoded_bytes"] == sum(len(value) + len(LABEL) for value in values)


@each_format
@pytest.mark.parametrize(
    "damaged", [encoded("RGB", "jpeg", 40)[:-400], IMAGES[3][:200] + b"?" + IMAGES[3][201:]], ids=["jpeg", "png"]
)
def test_a_damaged_image_names_its_file_and_sample(existing, write, damaged):
    with pytest.raises(OSError):
        pixels(damaged)
    write(existing, [*IMAGES[:3], damaged, IMAGES[4]])
    (error,) = existing.run("read = data; decode = full", status=3)["errors"]
    (name,) = [path.name for path in existing.folder.iterdir() if path.name != "index.json"]
    sample = place_in_lmdb(existing / name, damaged) if write is write_lmdb else 3
    assert error["code"] == "corrupt_file"
    assert name in error["message"] and f"in sample {sample} " in error["message"], error


def test_verify_leaves_images_as_bytes(existing):
    values = [*IMAGES, IMAGES[0][:-400]]
    write_parquet(existing, values)
    assert existing.read()["checksum"] == checksum([*values, *[LABEL] * len(values)])

"""Pillow and wlrun read each other's images."""

import zlib

import numpy as np
import pytest
from PIL import Image


@pytest.mark.parametrize("size", [256, 257, 1000, 115_000, 5_000_003])
@pytest.mark.parametrize("kind", ["jpeg", "png"])
def test_images_are_valid_and_of_the_declared_size(workload, kind, size):
    images = workload(f"format = {kind}; sample_size = {size} B")
    (path,) = images.generate()
    with Image.open(path) as image:
        pixels = np.asarray(image)
        assert image.format.lower() == kind
    assert path.stat().st_size == size
    assert images.run("exec")["phases"][0]["decoded_bytes"] == pixels.size
    if size > 100_000:
        assert pixels.size > 0.98 * size, "the bytes are pixels, not padding"
        assert pixels.std() > 10
        assert len(zlib.compress(path.read_bytes())) > 0.99 * size


@pytest.mark.parametrize("shape", [(33, 50), (224, 224, 3)])
@pytest.mark.parametrize("kind", ["jpeg", "png"])
def test_images_of_a_shape_in_class_folders(workload, kind, shape):
    classes = workload(f"format = {kind}; files = 6; folders = 3; shape = {list(shape)}; type = uint8").generate()
    assert [[np.asarray(Image.open(path)).shape for path in folder.iterdir()] for folder in classes] == [
        [shape] * 2
    ] * 3


def test_wlrun_reads_what_pillow_wrote(existing):
    noise = Image.fromarray(np.random.default_rng(3).integers(0, 256, (45, 70, 3), np.uint8))
    saved = [
        ("cat/a.jpg", noise, {}),
        ("cat/_DSC0001.JPG", noise, {"progressive": True, "quality": 95}),
        ("cat/grey.jpeg", noise.convert("L"), {}),
        ("dög/really png.JPEG", noise, {"format": "png"}),
        ("dög/alpha.png", noise.convert("RGBA"), {}),
        ("dög/palette.png", noise.convert("P"), {}),
    ]
    for name, image, settings in saved:
        image.save(existing / name, **settings)
    with (existing / "cat/a.jpg").open("ab") as file:
        file.write(b"a camera's trailer")
    phase = existing.agrees([(existing / name).read_bytes() for name, *_ in saved])
    assert phase["decoded_bytes"] == sum(np.asarray(image).size for _, image, _ in saved)


def test_a_jpeg_that_loaders_forgive_fails_only_verify(existing):
    path = existing / "a.jpg"
    Image.fromarray(np.random.default_rng(4).integers(0, 256, (64, 64), np.uint8)).save(path)
    path.write_bytes(path.read_bytes().replace(b"\xff\xdb", b"stray bytes\xff\xdb", 1))
    assert existing.read(decode="full")["decoded_bytes"] == np.asarray(Image.open(path)).size
    assert existing.run("read = data; decode = verify", status=3)["errors"][0]["code"] == "corrupt_file"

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


@pytest.mark.parametrize(
    ("kind", "mode", "settings"),
    [
        ("webp", "RGB", {}),
        ("webp", "RGBA", {"lossless": True}),
        ("gif", "P", {}),
        *(("bmp", mode, {}) for mode in ("1", "P", "RGB", "RGBA")),
        ("jpeg", "CMYK", {}),
        ("png", "1", {}),
        *(("png", "P", {"bits": bits}) for bits in (2, 4)),
    ],
)
def test_any_image_under_jpg_has_the_pixels_that_pillow_gives(existing, kind, mode, settings):
    noise = Image.fromarray(np.random.default_rng(5).integers(0, 256, (45, 71, 4), np.uint8))
    path = existing / "a.jpg"
    noise.convert(mode).save(path, kind, **settings)
    assert existing.agrees([path.read_bytes()])["decoded_bytes"] == np.asarray(Image.open(path)).nbytes
    path.write_bytes(path.read_bytes()[:-200])
    assert existing.run("read = data; decode = full", status=3)["errors"][0]["code"] in ("short_file", "corrupt_file")


@pytest.mark.parametrize(("kind", "name"), [("tiff", "TIFF"), ("ppm", "Netpbm"), ("ico", "ICO"), ("jpeg2000", "2000")])
def test_an_image_that_wlrun_cannot_decode_is_still_read(existing, kind, name):
    for file, saved_as in [("a.jpg", "jpeg"), ("b.jpg", kind)]:
        Image.new("RGB", (32, 32)).save(existing / file, saved_as)
    assert existing.read(decode="none")["samples"] == 2
    (error,) = existing.run("read = data; decode = full", status=2)["errors"]
    assert f"{name} image, as in b.jpg" in error["message"]


@pytest.mark.parametrize(
    "extension", ["webp", "WEBP", "gif", "bmp", "tif", "avif", "jp2", "qoi", "dds", "ico", "pcx", "ppm"]
)
def test_a_folder_of_another_kind_of_image_has_one_sample_in_each_file(existing, extension):
    noise = np.random.default_rng(6).integers(0, 256, (3, 32, 32, 3), np.uint8)
    paths = [existing / f"class{number % 2}/{number}.{extension}" for number in range(3)]
    for pixels, path in zip(noise, paths, strict=True):
        Image.fromarray(pixels).save(path)
    found = existing.inspect()
    phase = existing.read(decode="none", glob=found["glob"])
    assert found["samples"] == phase["samples"] == 3
    assert found["bytes"] == phase["bytes"] == sum(path.stat().st_size for path in paths)
    if extension.lower() in ("webp", "gif", "bmp"):
        assert existing.read(decode="full")["decoded_bytes"] == sum(np.asarray(Image.open(p)).size for p in paths)
    else:
        (error,) = existing.run("read = data; decode = full", status=2)["errors"]
        assert error["code"] == "unsupported" and f"image, as in class0/0.{extension}" in error["message"]
    paths[1].write_text("<html>Not found</html>")
    assert "any image" in existing.error("corrupt_file")["message"]


def test_a_short_magic_number_needs_its_extension(existing):
    (existing / "notes.txt").write_text("P1 is the first of the priorities.\n")
    existing.error("unknown_format")

"""Existing data is copied from a store to a folder, and from a folder to a store."""

FILES = {"train/a/1.bin": b"one" * 5000, "train/b/2.bin": b"two"}
WORKLOAD = """
    storage other {{ url = "{url}" }}
    dataset data {{ existing = "train/*/*.bin"; format = raw }}
    dataset local extends data {{ storage = other }}
    phase stage {{ copy = data; to = local }}
    phase train {{ read = local }}
"""


def test_a_store_is_staged_in_a_folder(s3):
    for key, body in FILES.items():
        s3.put(key, body)
    s3.workload(WORKLOAD.format(url=s3.folder / "fast"))
    assert [phase["bytes"] for phase in s3.run("exec")["phases"]] == [15003, 15003]
    assert {name: (s3.folder / "fast/w/local" / name).read_bytes() for name in FILES} == FILES
    assert s3.run("exec", "--phase", "train")["phases"][1]["bytes"] == 15003
    s3.run("clean")
    assert not (s3.folder / "fast/w/local").exists()
    assert {key: s3.get(key) for key in s3.objects()} == FILES


def test_a_folder_is_staged_in_a_store(s3):
    source = s3.folder / "source"
    for name, body in FILES.items():
        (source / name).parent.mkdir(parents=True)
        (source / name).write_bytes(body)
    s3.workload(WORKLOAD.format(url=s3.url))
    for _ in range(2):
        assert [phase["bytes"] for phase in s3.run("exec", data=source)["phases"]] == [15003, 15003]
    assert {name: s3.get(f"w/local/{name}") for name in FILES} == FILES
    s3.run("clean", data=source)
    assert s3.objects() == []


def test_an_object_that_was_edited_or_lost_its_source_stays(s3):
    source = s3.folder / "source"
    for name, body in FILES.items():
        (source / name).parent.mkdir(parents=True)
        (source / name).write_bytes(body)
    s3.workload(WORKLOAD.format(url=s3.url))
    s3.run("exec", data=source)
    kept = {**FILES, "train/a/1.bin": b"one" * 4999 + b"new"}
    s3.put("w/local/train/a/1.bin", kept["train/a/1.bin"])
    (source / "train/b/2.bin").unlink()
    cleaned = s3.run("clean", data=source)["datasets"][1]
    assert cleaned["foreign_files"][0].endswith("1.bin")
    assert cleaned["orphaned_files"][0].endswith("2.bin")
    assert {name: s3.get(f"w/local/{name}") for name in FILES} == kept

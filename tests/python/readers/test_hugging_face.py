"""The splits, copies and linked files in the folders of Hugging Face `datasets`, as that library writes them."""

import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import wlrun

BUILD = "json/default-1b/0.0.0/d7"
FILE = pa.struct({"bytes": pa.binary(), "path": pa.string()})


def write(path, table):
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table)


def rows(count):
    return pa.table({"x": range(count)})


def save(existing, folder, count):
    name = "data-00000-of-00001.arrow"
    write(existing / f"{folder}/{name}", rows(count))
    (existing / f"{folder}/state.json").write_text(json.dumps({"_data_files": [{"filename": name}]}))
    (existing / f"{folder}/dataset_info.json").write_text("{}")


def save_dict(existing, **splits):
    for split, count in splits.items():
        save(existing, split, count)
    (existing / "dataset_dict.json").write_text(json.dumps({"splits": list(splits)}))


def cache(existing, build=BUILD, name="json", stem="json", **splits):
    """Each split is a list of the numbers of rows in its shards."""
    for split, shards in splits.items():
        for number, count in enumerate(shards):
            numbers = f"-{number:05}-of-{len(shards):05}" if len(shards) > 1 else ""
            write(existing / f"{build}/{stem}-{split}{numbers}.arrow", rows(count))
    listed = {split: {"name": split, "num_examples": sum(shards)} for split, shards in splits.items()}
    info = {"dataset_name": name, "config_name": "default", "splits": listed}
    (existing / f"{build}/dataset_info.json").write_text(json.dumps(info))


def samples(existing, glob="**/*"):
    return existing.read(decode="none", glob=glob.replace("{", "{{").replace("}", "}}"))["samples"]


def inspected(existing):
    """The samples that `inspect` counts, which its glob must give too."""
    found = existing.inspect()
    assert samples(existing, found["glob"]) == found["samples"]
    return found["samples"]


def test_a_saved_dict_is_inspected_for_its_training_split(existing):
    save_dict(existing, train=30, test=500, _dev=7)
    assert inspected(existing) == 30
    assert "the glob takes the split `train`, and leaves out `_dev` and `test`" in existing.inspect()["notes"]
    assert [samples(existing, glob) for glob in ["test/*.arrow", "**/*"]] == [500, 537]
    wlrun(existing.work, "init", existing.folder)
    assert 'existing = "train/*.arrow"' in (existing.work / "workload.wl").read_text()


def test_a_split_of_an_earlier_save_is_passed_over(existing):
    save_dict(existing, train=30, old=500)
    save_dict(existing, train=20)
    assert inspected(existing) == samples(existing) == 20
    assert [samples(existing, glob) for glob in ["old/*.arrow", "{old,train}/*"]] == [500, 520]


def test_a_missing_split_is_refused(existing):
    save_dict(existing, train=30, test=5)
    shutil.rmtree(existing / "train")
    assert "missing from the split `train`" in existing.refusal()
    assert samples(existing, "test/*") == 5


def test_datasets_that_were_saved_one_by_one(existing):
    for folder, count in [("en/a", 1), ("de/b", 20)]:
        save(existing, folder, count)
    assert inspected(existing) == 21
    for folder, count in [("en/train", 300), ("de/train", 4000)]:
        save(existing, folder, count)
    assert inspected(existing) == 4300


def test_a_saved_dataset_wins_over_what_else_its_folder_holds(existing):
    save(existing, ".", 30)
    save(existing, "small", 5)
    (existing / "a.jsonl").write_text('{"x": 1}\n' * 999)
    assert inspected(existing) == 30
    assert existing.inspect("--as", "jsonl")["samples"] == samples(existing, "*.jsonl") == 999


@pytest.mark.parametrize("train", ["train", "train_sft"])
def test_a_cache_is_inspected_for_its_training_split(existing, train):
    cache(existing, name="MyData", stem="my_data", test=[500], **{train: [10, 20]})
    write(existing / f"{BUILD}/tokenized-{train}.arrow", rows(9000))
    assert inspected(existing) == 30
    assert [samples(existing, glob) for glob in ["**/*", "**/*-test.arrow", "**/tok*"]] == [530, 500, 9000]
    (existing / f"{BUILD}/my_data-{train}-00000-of-00002.arrow").unlink()
    assert f"missing from the split `{train}`" in existing.refusal()


def test_two_builds_in_a_cache_are_ambiguous(existing):
    cache(existing, train=[30])
    cache(existing, BUILD.replace("1b", "5a"), train=[30], test=[5])
    assert "2 builds" in existing.refusal()
    assert "2 builds" in existing.run("read = data", status=2)["errors"][0]["message"]
    assert samples(existing, "json/default-5a/**/*") == 35
    assert samples(existing, "json/{default-1b,default-5a}/**/*") == 65


def test_two_datasets_in_a_cache_are_ambiguous(existing):
    cache(existing, train=[30])
    cache(existing, "csv/default-69/0.0.0/70", "csv", "csv", train=[30])
    assert "2 cached or saved" in existing.refusal()


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize("name", ["t.arrow", "t.parquet"])
def test_images_that_are_only_paths_are_refused(existing, name, is_nested):
    def store(images, key="huggingface"):
        column = pa.array([images], pa.list_(FILE)) if is_nested else pa.array(images, FILE)
        table = pa.table({"image": column}, metadata={key: "{}"})
        write(existing / name, table) if name == "t.arrow" else pq.write_table(table, existing / name)
        return len(table)

    linked = {"bytes": None, "path": "/img/0.jpg"}
    embedded = [{"bytes": b"abc", "path": "0.jpg"}, {"bytes": b"abc", "path": None}, None]
    assert store(embedded) == inspected(existing)
    assert store([linked], key="other") == inspected(existing)
    store([linked, *embedded])
    example = " such as /img/0.jpg" if name == "t.arrow" else ","
    (error,) = existing.run("read = data", status=2)["errors"]
    assert f"column `image` holds only the paths of files{example}" in error["message"]
    assert "`image`" in existing.refusal()

"""The published JSON Schemas, held against real output by an outside validator."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import jsonschema
import pytest

ROOT = Path(__file__).resolve().parents[3]
TRAINING = "programs/training.wl --workload training"
MODELLED = "--simulate --set data.storage.bandwidth=10MB/s"


def validate(document):
    name = document["schema"].removeprefix("wlrun.").removesuffix("/1")
    jsonschema.validate(document, json.loads((ROOT / f"docs/schemas/{name}.json").read_text()))


@pytest.mark.parametrize(
    "command",
    [
        "plan std/warehouse/combo",
        "plan programs/model.wl",
        "plan nowhere.wl",
        "lint programs/training.wl",
        "lint results/series",
        "lint nowhere.wl",
        f"exec {TRAINING}",
        "exec programs/model.wl",
        "exec nowhere.wl",
        f"max {TRAINING} {MODELLED}",
        f"min {TRAINING} data.storage.bandwidth --simulate",
        "plan std/warehouse/rm2_served",
        f"sweep {TRAINING} {MODELLED} --vary ranks=1,2",
        f"exec {TRAINING} --runs 2",
        f"gen {TRAINING}",
        "gen nowhere.wl",
        "clean programs/formats.wl --data data",
        "list",
        "import -- ior -t 1m -b 4m",
        "export std/mlperf/v2.0/unet3d --to dlio",
        "compare results/run results/series",
        "inspect data/formats/parquet_columns",
    ],
)
def test_output_is_valid(command, tmp_path):
    shutil.copytree(ROOT / "tests/released/1", tmp_path, dirs_exist_ok=True)
    name, *rest = command.split()
    words = [os.environ["WLRUN"], name, "--format", "json", *rest]
    ran = subprocess.run(words, cwd=tmp_path, capture_output=True, check=False)
    assert (ran.returncode == 2) == ("nowhere" in command), ran.stderr
    validate(json.loads(ran.stdout))


@pytest.mark.parametrize("name", ["run/result.json", "series/series.json", "sweep/sweep.json"])
def test_what_the_first_release_saved_is_valid(name):
    validate(json.loads((ROOT / "tests/released/1/results" / name).read_text()))


def test_a_job_beside_its_model_is_valid(tmp_path):
    def wlrun(*words):
        return subprocess.run([os.environ["WLRUN"], *words], cwd=tmp_path, capture_output=True, check=False).stdout

    wlrun("import", ROOT / "tests/traces/dftracer", "--out", "job")
    (tmp_path / "disk.wl").write_text("storage disk { latency = 1 ms }")
    wlrun("simulate", "job/workload.wl", "--storage", "disk.wl", "--out", "run")
    for other, key in [("run", "figures"), ("job", "errors")]:
        document = json.loads(wlrun("compare", "job", other, "--format", "json"))
        assert document["schema"] == "wlrun.fit/1"
        assert document[key]
        validate(document)


def test_a_result_without_a_key_is_not():
    result = json.loads((ROOT / "tests/released/1/results/run/result.json").read_text())
    del result["phases"][0]["au"]
    with pytest.raises(jsonschema.ValidationError):
        validate(result)

"""Metadata verbs as members of a `mix`, on stores."""

import json

import pytest


def test_a_mix_lists_a_tree_between_other_requests(store):
    store.workload("""
        dataset made { format = raw; files = 14; file_size = 10 B; tree_depth = 2; tree_branches = 2 }
        phase both {
          mix = [index, look]; workers = 3
          phase index { share = 50%; list = made | skip(1) }
          phase look { share = 50%; stat = made | take(7) }
        }
    """)
    both, index, look = store.run("exec")["phases"]
    # The 7 folders of the tree hold the 14 files, and each other but for the root.
    assert (index["entries"], index["requests"], look["requests"], both["turns"]) == (14 + 6, 7, 7, 14)
    assert store.run("clean")["datasets"][0]["files"] == 14


def test_a_mix_deletes_the_objects_that_it_has_put(site_on):
    site = site_on("moto")
    site.workload("""
        dataset stored { format = raw; files = 5; file_size = 1 KiB }
        dataset added { format = raw; files = 15; file_size = 1 KiB }
        phase mixed {
          mix = [get, head, put, remove]; workers = 8
          phase get { share = 45%; read = stored | draw(45); open = per_unit }
          phase head { share = 30%; stat = stored | draw(30) }
          phase put { share = 15%; write = added }
          phase remove { share = 10%; delete = added }
        }
    """)
    assert [phase["store"]["requests"] for phase in site.run("exec")["phases"][1:]] == [45, 30, 15, 10]
    listed = site.server.s3().list_objects_v2(Bucket=site.server.url.split("/")[2], Prefix=f"{site.prefix}/w/added/0")
    assert [entry["Key"][-12:] for entry in listed["Contents"]] == [f"{index:08}.bin" for index in range(10, 15)]


def test_warps_mixed_test_runs_for_its_time(site_on):
    site = site_on("minio")
    settings = ["--set", "objects=20", "--set", "object_size=64KiB", "--set", "time=500ms", "--set", "concurrent=4"]
    result = json.loads(site.text("exec", "std/warp/mixed", "--data", site.url, "--format", "json", *settings))
    mixed, _, _, put, remove = result["phases"]
    assert mixed["status"] == "capped"
    assert remove["requests"] > 0
    # The deadline may abort one upload of each worker.
    added = [key for key in site.objects() if "/added/0" in key]
    assert len(added) == pytest.approx(put["requests"] - remove["requests"], abs=4)

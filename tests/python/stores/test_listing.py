"""`list` asks a store for page after page of each prefix."""

from concurrent.futures import ThreadPoolExecutor


def test_each_prefix_is_listed_once_by_each_rank(store):
    store.workload("""
        ranks = 2
        dataset made { format = raw; files = 6; folders = 3; file_size = 10 B }
        phase index { list = made; workers = 2 }
    """)
    phase = store.run("exec")["phases"][0]
    assert (phase["folders"], phase["requests"]) == (2 * 4, 2 * 4)


def test_a_long_listing_takes_several_pages(site_on):
    site = site_on("moto")
    client = site.server.s3()
    bucket = site.server.url.split("/")[2]
    keys = [f"{site.prefix}/train/a/{index}.bin" for index in range(1001)] + [f"{site.prefix}/train/b/0.bin"]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda key: client.put_object(Bucket=bucket, Key=key, Body=b"x"), keys))
    site.workload('dataset data { existing = "train/*/*.bin"; format = raw }\nphase index { list = data }')
    phase = site.run("exec")["phases"][0]
    assert (phase["folders"], phase["entries"]) == (3, 2 + 1002)
    assert phase["requests"] == phase["store"]["requests"] == 1 + 2 + 1
    assert site.run("plan")["phases"][0]["requests_per_epoch"] == 4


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

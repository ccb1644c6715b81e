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

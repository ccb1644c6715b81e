"""On a store, a listing tells whether the cached index of a scan is current."""

import pytest


@pytest.mark.parametrize("glob", ["d/*.jsonl", "d/a.jsonl"])
def test_only_a_changed_listing_leads_to_reading_the_objects(s3, proxy, glob):
    s3.workload(f'dataset data {{ existing = "{glob}" }}\nphase p {{ read = data | samples }}')

    def plan():
        proxy.seen.clear()
        return s3.run("plan")["phases"][0]["samples_per_epoch"], bool(proxy.data("GET"))

    s3.put("d/a.jsonl", b'{"a":1}\n{"a":2}\n')
    assert plan() == (2, True)
    assert plan() == (2, False)
    # The size stays, and so may the time, which S3 gives in whole seconds.
    s3.put("d/a.jsonl", b'{"a":123456789}\n')
    assert plan() == (1, True)

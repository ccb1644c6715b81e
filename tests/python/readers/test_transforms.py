"""The kernels agree with NumPy, by the count and the weighted sum of their output."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROWS = 9000
EPSILON = np.float32(1e-6)


def mix(ids):
    """The finaliser of SplitMix64."""
    ids = ids.astype(np.uint64)
    ids = (ids ^ (ids >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    ids = (ids ^ (ids >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ids ^ (ids >> np.uint64(31))


def hashed(ids, buckets, salt=0):
    return mix(ids.astype(np.uint64) ^ np.uint64(salt)) % np.uint64(buckets)


def ngrams(ids, length):
    joined = np.zeros(max(len(ids) - length + 1, 0), np.uint64)
    for shift in range(length):
        joined = mix(joined ^ ids[shift : shift + len(joined)].astype(np.uint64))
    return joined


def logit(values):
    share = np.clip(values, EPSILON, 1 - EPSILON)
    return np.log(share / (1 - share))


CHAINS = {
    '"x" | bucketize(11)': lambda x, a, b: np.searchsorted(np.linspace(0, 1, 11).astype(np.float32), x),
    '"x" | bucketize([-1, 0.25, 2])': lambda x, a, b: np.digitize(x, [-1, 0.25, 2], right=True),
    '"x" | boxcox(0.5)': lambda x, a, b: (np.sqrt(np.maximum(x, EPSILON)) - 1) / 0.5,
    '"x" | boxcox(0)': lambda x, a, b: np.log(np.maximum(x, EPSILON)),
    '"x" | logit': lambda x, a, b: logit(x),
    '"x" | clamp(-0.5, 0.75)': lambda x, a, b: np.clip(x, -0.5, 0.75),
    '"a" | hash(1000, salt: 7)': lambda x, a, b: hashed(a, 1000, 7),
    '"a" | first(3)': lambda x, a, b: a[:3],
    '"a" | ngram(3) | hash(1e6)': lambda x, a, b: hashed(ngrams(a, 3), 10**6),
    '"a" | first(2) | one_hot(8)': lambda x, a, b: np.eye(8)[a[:2] % 8].ravel(),
    '"a" | intersect("b")': lambda x, a, b: a[np.isin(a, b)],
    '"a" | hash(9) | intersect("b" | hash(9))': lambda x, a, b: hashed(a, 9)[np.isin(hashed(a, 9), hashed(b, 9))],
}


def agree(outputs, chains, table):
    def rows(name, kind):
        return [np.array([] if row is None else row, kind).ravel() for row in table[name].to_pylist()]

    columns = list(zip(rows("x", np.float32), rows("a", np.int64), rows("b", np.int64), strict=True))
    for output, (chain, kernel) in zip(outputs, chains.items(), strict=True):
        made = [kernel(*row).astype(np.float64) for row in columns]
        weighted = sum(row @ np.arange(1, len(row) + 1) for row in made)
        assert (output["values"], output["weighted_sum"]) == (sum(map(len, made)), pytest.approx(weighted, 1e-5)), chain


def test_on_a_table_from_pyarrow(existing):
    generator = np.random.default_rng(4)

    def lists():
        return [
            list(generator.integers(-5, 40, size)) if size < 9 else None for size in generator.integers(0, 11, ROWS)
        ]

    x = pa.array(generator.normal(0.5, 1, ROWS).astype(np.float32), mask=generator.random(ROWS) < 0.2)
    table = pa.table({"x": x, "a": lists(), "b": lists()})
    pq.write_table(table, existing / "t.parquet", row_group_size=8500)
    phase = existing.read("data | chunks", "full", f"workers = 2; transform = [{', '.join(CHAINS)}]")
    agree(phase["transforms"], CHAINS, table)


def test_on_a_generated_table(workload):
    columns = """column x { type = float32; coverage = 60% }
        column a { type = int64; length = uniform(0, 8); coverage = 80% }
        column b { type = int64; length = 4 }"""
    chains = {chain.replace('"', ""): kernel for chain, kernel in CHAINS.items() if 'intersect("b")' not in chain}
    table = workload(
        f"format = parquet; samples_per_file = 2000; {columns}", f"read = data; transform = [{', '.join(chains)}]"
    )
    agree(table.run("exec")["phases"][0]["transforms"], chains, pq.read_table(*table.generate()))


def test_a_column_that_no_kernel_takes_is_the_workloads_mistake(existing):
    pq.write_table(pa.table({"at": pa.array([1, 2], pa.timestamp("ns"))}), existing / "t.parquet")
    (error,) = existing.run('read = data; transform = ["at" | logit]', status=2)["errors"]
    assert (error["code"], "no kernel takes column `at`" in error["message"]) == ("inapplicable", True)

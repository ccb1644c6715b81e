"""tf.data on TFRecord files. A job's `workers` is the number of files that `interleave` reads at once."""

from collections.abc import Iterable
from pathlib import Path

import tensorflow as tf

from .common import RANDOM, Job


def write(folder: Path) -> None:
    for index in range(16):
        with tf.io.TFRecordWriter(str(folder / f"train-{index:02}.tfrecord")) as writer:
            for _ in range(256):
                image = tf.train.Feature(bytes_list=tf.train.BytesList(value=[RANDOM.bytes(60_000)]))
                example = tf.train.Example(features=tf.train.Features(feature={"image": image}))
                writer.write(example.SerializeToString())


def batches(folder: Path, job: Job) -> Iterable[object]:
    files = tf.data.Dataset.list_files(f"{folder}/*.tfrecord")
    records = files.interleave(tf.data.TFRecordDataset, cycle_length=job.workers, num_parallel_calls=job.workers)
    pipeline: Iterable[object] = records.shuffle(1000).batch(job.batch, drop_remainder=True).prefetch(2)
    return pipeline

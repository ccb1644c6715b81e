"""A small training job, whose I/O the tests know by formula.

It reads 24 files of 96 KiB in each of 2 epochs, in shuffled batches of 4, with requests of 32 KiB. A step computes for
50 ms, and each epoch ends with a checkpoint of 256 KiB. The argument is the number of forked workers.
"""

import os
import random
import sys
import time

FILES, BATCH, EPOCHS = 24, 4, 2
REQUEST = 32 << 10
WORKERS = int(sys.argv[1])

tracer = None
if "DFTRACER_ENABLE" in os.environ:
    from dftracer.python import dft_fn, dftracer

    tracer = dftracer.initialize_log(logfile=None, data_dir=None, process_id=0)
elif "DLIO_PROFILER_ENABLE" in os.environ:
    from dlio_profiler.logger import dlio_logger
    from dlio_profiler.logger import fn_interceptor as dft_fn

    tracer = dlio_logger.initialize_log(logfile=None, data_dir=None, process_id=0)


class Framework:
    def compute(self):
        time.sleep(0.05)


if tracer:
    Framework.compute = dft_fn("ai_framework").log(Framework.compute)


def load(batch):
    for name in batch:
        with open(f"/tmp/job/data/{name}", "rb", buffering=0) as file:
            while file.read(REQUEST):
                pass


def start_worker(batches):
    """The worker loads one batch for each byte that it gets, and answers with a byte."""
    orders, order_end = os.pipe()
    answer_end, answers = os.pipe()
    if os.fork() == 0:
        for batch in batches:
            os.read(orders, 1)
            load(batch)
            os.write(answers, b"a")
        if tracer:
            tracer.finalize()
        os._exit(0)
    os.write(order_end, b"oo")
    return order_end, answer_end


names = sorted(os.listdir("/tmp/job/data"))
for epoch in range(EPOCHS):
    random.Random(epoch).shuffle(names)
    batches = [names[first : first + BATCH] for first in range(0, FILES, BATCH)]
    workers = [start_worker(batches[worker::WORKERS]) for worker in range(WORKERS)]
    for step, batch in enumerate(batches):
        if workers:
            order_end, answer_end = workers[step % WORKERS]
            os.read(answer_end, 1)
            os.write(order_end, b"o")
        else:
            load(batch)
        Framework().compute()
    for _ in workers:
        os.wait()
    with open(f"/tmp/job/out/{epoch}.part", "wb", buffering=0) as file:
        for _ in range(4):
            file.write(b"secret!\n" * (8 << 10))
        os.fsync(file.fileno())
    os.rename(f"/tmp/job/out/{epoch}.part", f"/tmp/job/out/{epoch}.ckpt")
if tracer:
    tracer.finalize()

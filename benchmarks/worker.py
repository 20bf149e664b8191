"""A contender's process, which reads task requests from stdin and writes timings to stdout.

It must run on Caffe's Python 3.6.
"""

import functools
import json
import os
import sys
import time

import numpy as np

from benchmarks.tasks import create_random_images, create_task, parse_settings

# The maximum images per forward pass, by device. The peers score larger batches faster in chunks.
PEER_CHUNK_SIZES = {"cpu": 64, "cuda": 1024}


def serve_tasks(create_task_factories):
    """Answer each JSON line [task name, arguments, count] with the task's mean seconds per iteration.

    Args:
        create_task_factories: A function that returns a dict from each task name to a factory. A factory
            takes the request's arguments, does the untimed setup, and returns a task (see `create_task`).
    """
    responses = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Redirect stdout to stderr, so that library output cannot corrupt the responses.
    factories = create_task_factories()

    @functools.lru_cache(1)
    def get_task(name, *arguments):
        return factories[name](*arguments)

    for line in sys.stdin:
        name, arguments, min_iteration_count = json.loads(line)
        run_task = get_task(name, *arguments)
        start_time = time.perf_counter()
        iteration_count = run_task(min_iteration_count)
        print((time.perf_counter() - start_time) / iteration_count, file=responses, flush=True)


def _create_peer_task_factories(settings):
    from benchmarks.peers.commands import create_peer

    peer = create_peer(settings)
    workload = settings.workload

    def create_step_task():
        if workload.embedding:
            # A Siamese batch concatenates references, live probes and spoof probes, in that order.
            labels = np.repeat([1, 1, 0], workload.batch_size)
        else:
            labels = np.arange(workload.batch_size) % 2
        images = create_random_images(workload, len(labels))

        def run_steps(count):
            for _ in range(count):
                peer.train_step(images, labels)
            peer.synchronize_device()
            return count

        return run_steps

    def create_scoring_task(batch_size):
        chunk_count = max(batch_size // PEER_CHUNK_SIZES[settings.device], 1)
        chunks = np.split(create_random_images(workload, batch_size), chunk_count)
        return create_task(lambda: [peer.score_images(chunk) for chunk in chunks])

    return {"step": create_step_task, "score": create_scoring_task}


def _create_task_factories(settings):
    if settings.contender != "ours":
        return _create_peer_task_factories(settings)
    from benchmarks import lbpnet_tasks

    return lbpnet_tasks.create_task_factories(settings)


if __name__ == "__main__":
    serve_tasks(lambda: _create_task_factories(parse_settings(sys.argv[1])))

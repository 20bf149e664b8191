"""Fuzz one of this package's binary parsers with atheris. A manual tool, for Linux.

    pip install atheris
    python -m tests.manual.fuzz_parsers TARGET OUTPUT_DIRECTORY [SECONDS]

TARGET is a key of `parser_inputs.TARGETS`. A finding is an undocumented exception, over 2 seconds of
CPU time, or over 1 GB of additional memory. The first input of each kind is saved in OUTPUT_DIRECTORY.
"""

import argparse
import functools
import random
import re
import resource
import time
import traceback
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["lbpnet_jax", "pickletools"]):
    from tests.helpers.parser_inputs import TARGETS, Target

MAX_CPU_SECONDS = 2
MAX_MEMORY_BYTES = 10**9
# Matches onnxruntime's error messages for a failed memory allocation.
ALLOCATION_FAILURE = re.compile("bad_alloc|Failed to allocate")


def classify_outcome(target: Target, content: bytes) -> str | None:
    """Return the category of failure that `content` causes, or None if there is none."""
    start_time = time.process_time()
    try:
        target.parse(content)
    except target.expected_error as error:
        if isinstance(error.__context__, MemoryError) or ALLOCATION_FAILURE.search(str(error)):
            return "MemoryError"
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        function_names = [frame.name for frame in frames if "lbpnet_jax" in frame.filename]
        return f"{type(error).__name__}-{function_names[-1]}"
    return "timeout" if time.process_time() - start_time > MAX_CPU_SECONDS else None


def record_finding(target: Target, output_directory: Path, content: bytes) -> None:
    kind = classify_outcome(target, content)
    if kind is None:
        return
    path = output_directory / f"finding-{kind}"
    if not path.exists():
        path.write_bytes(content)
        print(f"FINDING {path}", flush=True)


def mutate_input(target: Target, content: bytes, max_size: int, seed: int) -> bytes:
    """Alternate between libFuzzer's mutator and the target's structure-aware one."""
    generator = random.Random(seed)
    if generator.random() < 0.3:
        return atheris.Mutate(content, max_size)
    return target.mutate(content, generator)[:max_size]


def limit_memory() -> None:
    data_page_count = int(Path("/proc/self/statm").read_text().split()[5])
    limit = data_page_count * resource.getpagesize() + MAX_MEMORY_BYTES
    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("seconds", type=int, nargs="?", default=180)
    arguments = parser.parse_args()
    target = TARGETS[arguments.target]
    corpus_directory = arguments.output_directory / "corpus"
    corpus_directory.mkdir(parents=True, exist_ok=True)
    for index, content in enumerate(target.seeds):
        (corpus_directory / f"seed-{index}").write_bytes(content)
    flags = [
        f"-max_total_time={arguments.seconds}",
        f"-artifact_prefix={arguments.output_directory}/",
        "-max_len=200000",
        "-timeout=60",
        "-seed=1",
    ]
    atheris.Setup(
        [__file__, *flags, str(corpus_directory)],
        functools.partial(record_finding, target, arguments.output_directory),
        custom_mutator=functools.partial(mutate_input, target),
    )
    limit_memory()
    atheris.Fuzz()


if __name__ == "__main__":
    main()

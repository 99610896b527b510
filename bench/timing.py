"""Time and memory measurements for the benchmarks."""

import subprocess
import sys
import time
import tracemalloc


def measure_seconds(job, repeat_count=5):
    """The minimum wall time of `repeat_count` calls, after one warm-up call."""
    job()
    minimum = float("inf")
    for _ in range(repeat_count):
        start = time.perf_counter()
        job()
        minimum = min(minimum, time.perf_counter() - start)
    return minimum


def create_python_job(*arguments):
    """A function that runs the interpreter with `arguments` in a new process."""
    return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def measure_peak_megabytes(job):
    """The peak of the allocations that tracemalloc traces during one call."""
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def print_comparison(title, urnest_seconds, peer_name, peer_seconds):
    """Print both times, and how many times faster urnest is."""
    speedup = peer_seconds / urnest_seconds
    print(
        f"{title:46} {urnest_seconds:9.3g} s   {peer_name:28} {peer_seconds:9.3g} s   "
        f"{speedup:8.3g}x",
        flush=True,
    )

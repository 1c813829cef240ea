"""Timing, memory and tables."""

import gc
import time
import tracemalloc


def best_time(function, budget=1.5, most=200):
    """The shortest time of several calls, and the value. Only a very slow call is not repeated."""
    times = []
    while (sum(times) < budget and len(times) < most) or (len(times) < 2 and times[0] < 10):
        if not times or times[-1] > 0.05:
            value = None
            gc.collect()
        start = time.perf_counter()
        value = function()
        times.append(time.perf_counter() - start)
    return min(times), value


def peak_bytes(function):
    """The most memory that a call holds at once, beyond what was held before."""
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def seconds(value):
    return f"{value:.3g} s" if value >= 1 else f"{1000 * value:.3g} ms"


def header(*cells):
    row(*cells)
    row(*["---"] * len(cells))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)

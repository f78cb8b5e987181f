"""Timing work on a CPU or a GPU."""

import gc
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def describe(device: torch.device) -> str:
    return torch.cuda.get_device_name() if device.type == "cuda" else f"{torch.get_num_threads()} CPU threads"


def measure(build: Callable[[], Callable[[], object]], repeats: int, device: torch.device) -> dict[str, Any]:
    """Of the work that `build` returns: its first run, the median of `repeats` more, and on a GPU the peak memory."""
    gc.collect()
    work, on_gpu, seconds = build(), device.type == "cuda", []
    if on_gpu:
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()
    for _ in range(1 + repeats):
        began = time.perf_counter()
        work()
        if on_gpu:
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - began)
    peak = torch.cuda.max_memory_allocated() / 1e9 if on_gpu else None
    return {"seconds": statistics.median(seconds[1:]), "cold_seconds": seconds[0], "peak_gb": peak}


def beside(baseline: dict[str, Any], name: str, ours: dict[str, Any]) -> dict[str, Any]:
    """A row of a benchmark's `results`."""
    return {"name": name, "speedup": baseline["seconds"] / ours["seconds"], **ours, "baseline": baseline}

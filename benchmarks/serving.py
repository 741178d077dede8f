"""Calibrate trackers that had no dev split, export them, and compare on their corpus's test split.

Usage: python benchmarks/serving.py CORPUS RUN [RUN ...] > nbs/studies/serving.csv
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import dst_nb as dst

# A process of its own, since this one has torch. It prints its start in seconds, and its peak memory in MB.
START = """
import pathlib, re, sys, time
started = time.perf_counter()
import dst_nb as dst
dst.Tracker.load(sys.argv[1]).conversation().update("I want a cheap place in the north.")
peak = re.search(r"VmHWM:\\s+(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]
print(time.perf_counter() - started, int(peak) / 1024)
"""


def measure(run: str, corpus: dst.Corpus) -> str:
    """A row of the table."""
    tracker = dst.Tracker.load(run)
    predictions = tracker.track(corpus["test"])
    with tempfile.TemporaryDirectory() as folder:
        tracker.calibrate(corpus["dev"]).export(f"{folder}/served")
        served = dst.Tracker.load(f"{folder}/served").track(corpus["test"])
        command = [sys.executable, "-c", START, f"{folder}/served"]
        starts = [subprocess.check_output(command, text=True).split() for _ in range(5)]
    seconds, memory = (median(map(float, column)) for column in zip(*starts, strict=True))
    same = sum(one.predicted == other.predicted for one, other in zip(predictions, served, strict=True))
    before, after = (dst.score(each).calibration_error for each in (predictions, served))
    return f"{Path(run).name},{before:.2f},{after:.2f},{same},{len(served)},{seconds:.2f},{memory:.0f}"


if __name__ == "__main__":
    dialogues = dst.load_corpus(sys.argv[1])
    print("run,raw_ece,calibrated_ece,same_states,turns,start_seconds,memory_mb")
    for path in sys.argv[2:]:
        print(measure(path, dialogues), flush=True)

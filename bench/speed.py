"""Run every speed benchmark in sequence. It takes about a quarter of an hour."""

import subprocess
import sys
from pathlib import Path

SCRIPTS = [
    ["speed_main.py"],
    ["speed_calls.py"],
    ["speed_urns.py"],
    ["speed_reader.py"],
    ["speed_streams.py"],
    ["ab_tests.py", "0"],
    ["speed_experiments.py"],
    ["speed_durations.py"],
    ["regression.py", "speed"],
    ["tables.py", "-", "speed"],
]

for script, *arguments in SCRIPTS:
    print(f"\n# {script}", flush=True)
    subprocess.run([sys.executable, Path(__file__).with_name(script), *arguments], check=True)

"""What the peers' scripts share. Each is given a folder of bar files, and prints one result."""

import json
import sys
from pathlib import Path

import pandas as pd

CASH = 10_000_000


def read_frames():
    paths = sorted(Path(sys.argv[1]).glob("*.csv"))
    return {path.stem: pd.read_csv(path, index_col="Date", parse_dates=True) for path in paths}


def has_minutes(frames):
    return next(iter(frames.values())).index[0].hour > 0


def report(**figures):
    print("\n" + json.dumps(figures), flush=True)

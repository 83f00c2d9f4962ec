"""Measures trtmend. Each benchmark is the method of a figure in the manual."""

import sys
from pathlib import Path

# Modules are imported by their full names, from the root of the checkout.
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tools.subcommands import run_subcommand

SUBCOMMANDS = {
    "verdicts": "verdicts.trials",
    "predictions": "predictions",
    "explanations": "explanations",
    "public-lines": "public_lines",
    "public-logs": "public_logs",
    "reducers": "reducers",
    "peers": "peers",
    "squeezes": "squeezes",
    "repair-cost": "repair_cost",
    "engines": "engines.timing",
    "precisions": "engines.precisions",
    "load": "loading.report",
    "decoders": "decoders",
}

if __name__ == "__main__":
    run_subcommand("benchmarks", __doc__, SUBCOMMANDS)

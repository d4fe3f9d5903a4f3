"""The newest figures, kept in results.json for the chart."""

import json
from pathlib import Path

PATH = Path(__file__).with_name("results.json")


def load_results():
    return json.loads(PATH.read_text()) if PATH.exists() else {}


def record(system, **figures):
    if ".npz" in system:  # Someone's own model.
        return
    results = load_results()
    results[system] = results.get(system, {}) | figures
    PATH.write_text(json.dumps(results, indent=1, sort_keys=True) + "\n")

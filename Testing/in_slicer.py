"""Runs both self-tests in the application: Slicer --testing --python-script in_slicer.py

With --testing, Slicer agrees to the installs, and ends when this does. On Windows it has no console, so the outcome
goes to build/self-tests.txt. CBCT2CT_TRAINING_PYTHON names a Python with torch, which macOS needs.
"""

import os
import traceback
from pathlib import Path

import slicer

outcome, text = Path(__file__).resolve().parents[1] / "build" / "self-tests.txt", "Passed"
try:
    from CBCT2CTLib.panel import preferences

    preferences.write("Python/training", os.environ.get("CBCT2CT_TRAINING_PYTHON", ""))
    for module in ("CBCT2CT", "CBCT2CTTraining"):
        slicer.util.selectModule(module)
        slicer.selfTests[module]()
except BaseException:
    text = traceback.format_exc()
    raise
finally:
    outcome.parent.mkdir(exist_ok=True)
    outcome.write_text(text, "utf-8")

"""The Slicer modules in the tests' stand-in, from a click until the panel has caught up.

The stand-in runs Slicer's real scene, but not its rendering, so drawing the views is not timed.
"""

import os
import sys
import tempfile
from collections.abc import Callable
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
import slicer

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "Testing"))

from host import nodes, session, shell, user

from benchmarks.speed import probes
from benchmarks.speed.case import ROI_MM, STEPS, Case, Work

HOME = tempfile.TemporaryDirectory(prefix="slicer-home-")
os.environ["PATH"] = f"{HOME.name}/bin{os.pathsep}{os.environ['PATH']}"
session.prepare(Path(HOME.name))


def start(case: Case) -> Work:
    def load() -> None:
        for name in [name for name in sys.modules if name.startswith("CBCT2CT")]:
            del sys.modules[name]
        for module in (session.MODULE, session.TRAINING_MODULE):
            shell.load_module(module)

    return load


def read(case: Case) -> Work:
    panel = _panel(case)

    def load() -> None:
        slicer.mrmlScene.Clear()
        panel.scans.load("CBCT", case.input("cbct"))
        user.wait(panel)

    return load


def export(case: Case) -> Work:
    panel = _panel(case, CBCT="cbct")
    _convert(panel)

    def click() -> None:
        if panel.export.accept.visible and not panel.export.accept.checked:
            user.click(panel.export.accept)
        user.click(panel.export.dicom_button, case.outputs)
        user.wait(panel)
        assert any(case.outputs.iterdir()), panel.export.message.widget.text

    return click


def convert(case: Case) -> Work:
    panel = _panel(case, CBCT="cbct")
    return lambda: _convert(panel)


def guided(case: Case) -> Work:
    panel = _panel(case, CBCT="cbct", pCT="ct")
    _settings().change(method="guided")
    return lambda: _convert(panel)


def register(case: Case) -> Work:
    panel = _panel(case, CBCT="cbct", pCT="ct")
    return lambda: _add_volume(panel, panel.scans.register_button, panel.scans)


def report(case: Case) -> Work:
    panel, page = _panel(case, CBCT="cbct", pCT="truth", sCT="sct"), case.outputs / "report.html"
    panel.evaluate.box.collapsed = False

    def click() -> None:
        user.click(panel.evaluate.scan_button, page)
        user.wait(panel)
        assert page.exists(), panel.evaluate.message.widget.text

    return click


def prepare(case: Case) -> Work:
    panel = _training_panel(case)
    user.click(panel.data.scans_button, case.input("course"))

    def click() -> None:
        user.click(panel.data.dataset_button, case.outputs / "dataset")
        user.click_and_agree(panel, panel.data.prepare_button)
        assert (case.outputs / "dataset/review.html").exists(), panel.data.message.widget.text

    return click


def train(case: Case) -> Work:
    panel = _training_panel(case)
    from CBCT2CTTrainingLib.self_test import wait_for_run

    def click() -> None:
        (dataset := case.outputs / "dataset").symlink_to(case.usual("dataset"))  # the run is made beside it
        user.click(panel.data.dataset_button, dataset)
        panel.train.steps.value = STEPS[case.size]
        user.click(panel.train.start_button)
        wait_for_run(panel)
        assert panel.watch.use_button.enabled, panel.watch.state.widget.text

    return click


def profile(case: Case) -> Work:
    panel, path_mm = _comparing(case), probes.path_mm(case)
    line = slicer.mrmlScene.AddNewNodeByClass(f"vtkMRMLMarkups{'Curve' if len(path_mm) > 2 else 'Line'}Node")
    _settings().choose("path", line)
    slicer.util.updateMarkupsControlPointsFromArray(line, path_mm)
    return _drag(panel, lambda mm: line.SetNthControlPointPosition(0, path_mm[0, 0], mm, 0))


def roi(case: Case, shape: str) -> Work:
    """Among thirteen, as paper 1 has."""
    panel = _comparing(case)
    for _ in range(12):
        user.click(panel.measure.roi_buttons["square"])
    if shape == "segment":
        mask = probes.mask(case, shape)
        structures = nodes.segmentation(nodes.volume(mask), {"Segment": sitk.GetArrayFromImage(mask)})
        _settings().choose("segmentation", structures)
        move = nodes.put_under(structures, nodes.rigid()).SetMatrixTransformToParent
        return _drag(panel, lambda mm: move(slicer.util.vtkMatrixFromArray(np.eye(4) + mm * np.eye(4, k=3))))
    user.click(panel.measure.roi_buttons[shape])
    markup = slicer.util.getNodesByClass("vtkMRMLMarkupsROINode")[-1]
    markup.SetSize([ROI_MM[case.size]] * 3)
    return _drag(panel, lambda mm: markup.SetCenter(mm, 0, 0))


def _panel(case: Case, **scans: str) -> Any:
    panel = shell.open_module(shell.load_module(session.MODULE)).panel
    for role, name in scans.items():
        panel.scans.load(role, case.input(name))
    user.wait(panel, still=True)
    return panel


def _training_panel(case: Case) -> Any:
    _panel(case)
    return shell.open_module(shell.load_module(session.TRAINING_MODULE)).panel


def _settings() -> Any:
    """The module's own files can be imported only once it is loaded."""
    from CBCT2CTLib.scene import settings

    return settings


def _convert(panel: Any) -> None:
    _add_volume(panel, panel.convert.convert_button, panel.convert)


def _add_volume(panel: Any, button: Any, section: Any) -> None:
    def volumes() -> set:
        return set(slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode"))

    before = volumes()
    user.click(button)
    user.wait(panel)
    assert volumes() - before, section.message.widget.text


def _comparing(case: Case) -> Any:
    panel = _panel(case)
    for role, image in probes.scans(case).items():
        _settings().choose(role, nodes.volume(image))
    user.click(panel.compare.views_button)
    return panel


def _drag(panel: Any, move: Callable[[float], object]) -> Work:
    user.wait(panel, still=True)
    places_mm = cycle(np.linspace(1, 20, 1000))
    return lambda: (move(next(places_mm)), slicer.app.processEvents())

"""Takes the whole panel through the demo phantom, in the running application. It closes the scene."""

import csv
import time
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from cbct2ct.io import read_scan
from cbct2ct.io.scratch import scratch_folder
from CBCT2CTLib.panel import preferences
from CBCT2CTLib.panel.panel import Panel
from CBCT2CTLib.scene import geometry, maps, record, settings, views


def exercise(panel: Panel, test: ScriptedLoadableModuleTest) -> None:
    slicer.mrmlScene.Clear()
    with scratch_folder() as work:
        for step in (_convert, _compare, _measure, _export, _reopen, _guide, _evaluate):
            test.delayDisplay(f"Testing: {step.__name__[1:]}")
            step(panel, test, work)


def settle(panel: Any) -> None:
    """Until either module's job has ended."""
    slicer.app.processEvents()
    while panel.jobs.running:
        time.sleep(0.005)
        slicer.app.processEvents()
    slicer.app.processEvents()


def _convert(panel: Panel, test: ScriptedLoadableModuleTest, work: Path) -> None:
    panel.convert.load_demo()
    settle(panel)
    test.assertIsNotNone(settings.chosen("CBCT"), panel.convert.message.widget.text)
    panel.convert.model.card_button.click()
    settle(panel)
    test.assertTrue(panel.convert.model.card.plainText, panel.convert.message.widget.text)
    panel.convert.convert_button.click()
    panel.jobs.cancel_button.click()
    settle(panel)
    test.assertIsNone(settings.chosen("sCT"))
    panel.convert.convert_button.click()
    settle(panel)
    test.assertIsNotNone(settings.chosen("sCT"), panel.convert.message.widget.text)
    test.assertIs(panel.convert.sct.widget.currentNode(), settings.chosen("sCT"))


def _compare(panel: Panel, test: ScriptedLoadableModuleTest, work: Path) -> None:
    panel.compare.views_button.click()
    panel.compare.presets["bone"].click()
    for overlay in ("fade", "checkerboard", "difference"):
        settings.change(overlay=overlay)
        panel.refresh()
    test.assertTrue(views.are_shown())
    test.assertEqual(settings.chosen("pCT").GetDisplayNode().GetWindow(), 1800)
    cbct, sct, ct, difference = (_voxels(role) for role in ("CBCT", "sCT", "pCT", "overlay"))
    test.assertLessEqual(np.abs(sct - ct - difference).max(), 1)
    test.assertLess(np.abs(sct - ct).mean(), np.abs(cbct - ct).mean())


def _measure(panel: Panel, test: ScriptedLoadableModuleTest, work: Path) -> None:
    for button in (panel.measure.line_button, *panel.measure.roi_buttons.values()):
        button.click()
    settle(panel)
    for suffix in ("csv", "png"):
        panel.measure.save_profile(work / f"profile.{suffix}")
        panel.measure.save_table(work / f"rois.{suffix}")
    test.assertEqual(len(list(work.glob("*.png"))), 2)
    test.assertEqual(settings.chosen("chart").GetNumberOfPlotSeriesNodes(), 3)
    with (work / "rois.csv").open(encoding="utf-8-sig") as file:
        test.assertEqual([row["Volume"] for row in csv.DictReader(file)], ["CBCT", "sCT", "pCT"] * 3)


def _export(panel: Panel, test: ScriptedLoadableModuleTest, work: Path) -> None:
    panel.export.accept.checked, panel.export.to_database.checked = True, False
    panel.export.export_file(work / "sct.nrrd")
    panel.export.export_dicom(work)
    panel.export.to_database.checked = preferences.read("ToDatabase", False)
    for name in ("sct.nrrd", "sCT"):
        test.assertTrue((work / name).exists(), panel.export.message.widget.text)
        exported = read_scan(work / name)
        test.assertLessEqual(np.abs(exported.voxels - _voxels("sCT")).max(), 0.5)


def _reopen(panel: Panel, test: ScriptedLoadableModuleTest, work: Path) -> None:
    chosen, provenance, rows = (
        settings.current(),
        record.provenance_of(settings.chosen("sCT")),
        panel.comparison.roi_rows,
    )
    test.assertTrue(slicer.util.saveScene(str(work / "scene.mrb")))
    slicer.mrmlScene.Clear()
    settle(panel)
    test.assertFalse(panel.convert.convert_button.enabled)
    slicer.util.loadScene(str(work / "scene.mrb"))
    settle(panel)
    test.assertEqual(settings.current(), chosen)
    test.assertEqual(record.provenance_of(settings.chosen("sCT")), provenance)
    before, after = (np.array([row[2] for row in table[1:]], float) for table in (rows, panel.comparison.roi_rows))
    np.testing.assert_allclose(after, before, atol=0.1)
    test.assertIsNotNone(panel.comparison.profile)


def _guide(panel: Panel, test: ScriptedLoadableModuleTest, work: Path) -> None:
    panel.scans.register_button.click()
    settle(panel)
    test.assertIsNotNone(settings.chosen("dCT"), panel.scans.message.widget.text)
    settings.change(method="guided", uncertainty=True)
    panel.convert.convert_button.click()
    settle(panel)
    for kind in maps.KINDS:
        settings.change(overlay=kind)
        panel.refresh()
        test.assertEqual(panel.comparison.snapshot.overlay, kind, panel.convert.message.widget.text)


def _evaluate(panel: Panel, test: ScriptedLoadableModuleTest, work: Path) -> None:
    panel.evaluate.evaluate_scan(work / "report.html")
    settle(panel)
    test.assertTrue((work / "report.html").exists(), panel.evaluate.message.widget.text)


def _voxels(role: str) -> np.ndarray:
    return geometry.own_view(settings.chosen(role)).voxels.astype(np.float32)

"""Trains a tiny model on generated phantoms, and converts with it, in the running application. It closes the scene."""

import time
from pathlib import Path

import slicer
from CBCT2CTLib.client.installer import Installer
from CBCT2CTLib.client.runner import Task
from CBCT2CTLib.scene import record, settings, volumes
from CBCT2CTLib.self_test import settle
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from cbct2ct.io.scratch import scratch_folder
from CBCT2CTTrainingLib.panel.panel import Panel
from CBCT2CTTrainingLib.scene import plots

PRESET = """
extends = "from-ct"
description = "Too small to be of use"
steps = 4
batch_size = 2
validate_every = 2
validation_slices = 2
keep = "last"
network = { widths = [4, 8, 8], blocks = 1 }
recipe = { size_px = 32, pixel_mm = 4.0 }
"""


def exercise(panel: Panel, test: ScriptedLoadableModuleTest) -> None:
    test.assertFalse(panel.watch.running, "A run is going on. Stop it, or wait for it.")
    slicer.mrmlScene.Clear()
    dataset, run = panel.data.dataset.path, panel.watch.run
    with scratch_folder() as work:
        try:
            for step in (_prepare, _train, _convert):
                test.delayDisplay(f"Testing: {step.__name__[1:]}")
                step(panel, test, work)
        finally:
            panel.data.scans.show(None)
            panel.data.choose_dataset(dataset)
            panel.watch.follow(run)
            panel.train.choose_preset("")
            settings.change(model="")


def wait_for_run(panel: Panel) -> None:
    settle(panel)
    while panel.watch.running:
        time.sleep(0.02)
        slicer.app.processEvents()


def _prepare(panel: Panel, test: ScriptedLoadableModuleTest, work: Path) -> None:
    def make_phantom(packages: Installer) -> Task[object]:
        return packages.engine().run("Making the phantom", "demo", work / "demo")

    panel.jobs.start_with_engine(make_phantom, panel.data, lambda result: None)
    settle(panel)
    (work / "scans").mkdir()
    (work / "demo" / "ct.nii.gz").rename(work / "scans" / "ct.nii.gz")
    panel.data.scans.show(work / "scans")
    panel.data.choose_dataset(work / "dataset")
    panel.data.prepare()
    settle(panel)
    test.assertIsNotNone(panel.review.picture.path, panel.data.message.widget.text)


def _train(panel: Panel, test: ScriptedLoadableModuleTest, work: Path) -> None:
    (work / "tiny.toml").write_text(PRESET, "utf-8")
    panel.train.choose_preset(str(work / "tiny.toml"))
    panel.train.start_button.click()
    settle(panel)
    test.assertTrue(panel.watch.running, panel.train.message.widget.text)
    panel.watch.stop_button.click()
    wait_for_run(panel)
    test.assertFalse(panel.watch.use_button.enabled)
    panel.train.start_button.click()
    wait_for_run(panel)
    test.assertTrue(panel.watch.use_button.enabled, panel.watch.state.widget.text)
    test.assertGreater(plots.table().GetNumberOfRows(), 0)
    test.assertIsNotNone(panel.watch.preview.path)


def _convert(panel: Panel, test: ScriptedLoadableModuleTest, work: Path) -> None:
    panel.watch.use_button.click()
    main = slicer.util.getModuleWidget("CBCT2CT").panel
    settle(main)
    test.assertTrue(settings.current().model, main.convert.message.widget.text)
    volumes.load("CBCT", work / "demo" / "cbct.nii.gz")
    settle(main)
    main.convert.convert_button.click()
    settle(main)
    test.assertIsNotNone(record.provenance_of(settings.chosen("sCT")), main.convert.message.widget.text)

"""The plot and the table as PNG files."""

from html import escape
from pathlib import Path

import ctk
import qt
import slicer

from cbct2ct.errors import OutputError
from cbct2ct.io.atomic import atomic_file
from CBCT2CTLib.panel import controls
from CBCT2CTLib.scene import layouts, tables

END_OF_PNG = b"IEND\xaeB`\x82"


def save_plot(path: Path) -> None:
    view_node = slicer.mrmlScene.GetSingletonNode(layouts.PLOT_TAG, "vtkMRMLPlotViewNode")
    _save(slicer.app.layoutManager().viewWidget(view_node).plotView(), path)


def save_table(rows: tables.Rows, path: Path) -> None:
    """Laid out afresh, since the table view shows only the rows that fit."""
    lines = []
    for number, row in enumerate(rows):
        tag = "td" if number else "th"
        cells = (
            f'<{tag} align="{"left" if isinstance(cell, str) else "right"}">{escape(tables.cell_text(cell))}</{tag}>'
            for cell in row
        )
        lines.append(f'<tr bgcolor="{"white" if number % 2 else "#eeeeee"}">{"".join(cells)}</tr>')
    label = qt.QLabel(f'<table cellspacing="0" cellpadding="6">{"".join(lines)}</table>')
    label.textFormat = qt.Qt.RichText
    label.styleSheet = "background: white; color: black; font-size: 18px"
    _save(controls.row(label), path)  # a layout gives it all the room it needs; alone, it is cut to fit the screen


def _save(widget: qt.QWidget, path: Path) -> None:
    with atomic_file(path) as temporary:
        saved = ctk.ctkWidgetsUtils.grabWidget(widget).save(str(temporary))
        if not saved or not temporary.read_bytes().endswith(END_OF_PNG):  # Qt does not check its last write
            raise OutputError(f"Cannot write {path}. Check that its disk has enough space.")

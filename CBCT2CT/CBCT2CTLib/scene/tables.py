"""Tables of text, to a table node and to CSV."""

from collections.abc import Sequence
from pathlib import Path

import slicer
import vtk

from cbct2ct.io.atomic import write_file
from cbct2ct.io.sheet import Cell, sheet_bytes

Rows = Sequence[Sequence[Cell]]  # the first is the header


def cell_text(cell: Cell, decimals: int = 1) -> str:
    if isinstance(cell, str):
        return cell
    return "" if cell is None or cell != cell else f"{cell:z.{decimals}f}"


def fill_table(node: slicer.vtkMRMLTableNode, rows: Rows) -> None:
    columns = []
    for title, *cells in zip(*rows, strict=True):
        column = vtk.vtkStringArray()
        column.SetName(title)
        for cell in cells:
            column.InsertNextValue(cell_text(cell))
        columns.append(column)
    set_columns(node, columns)


def set_columns(node: slicer.vtkMRMLTableNode, columns: Sequence[vtk.vtkAbstractArray]) -> None:
    table = vtk.vtkTable()
    for column in columns:
        table.AddColumn(column)
    with slicer.util.NodeModify(node):
        node.GetTable().ShallowCopy(table)
        node.GetTable().Modified()
        node.SetLocked(True)
        node.SetUseColumnTitleAsColumnHeader(True)


def write_csv(rows: Rows, path: Path) -> None:
    write_file(path, sheet_bytes(rows, "z.2f"))

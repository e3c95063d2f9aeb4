"""Plastimatch's whole commands."""

from pathlib import Path

from benchmarks.speed.case import Case, Work, process

# Rigid, then B-splines from coarse to fine, by mutual information within the field of view. Not tuned.
REGISTRATION = """
[GLOBAL]
fixed={cbct}
moving={ct}
fixed_roi={field}
img_out={folder}/plastimatch.nrrd
xform_out={folder}/plastimatch.txt
default_value=-1000
[STAGE]
xform=rigid
impl=itk
optim=versor
metric=mattes
max_its=100
res=4 4 2
[STAGE]
xform=bspline
impl=plastimatch
optim=lbfgsb
metric=mi
regularization_lambda=0.005
max_its=30
grid_spac=100 100 100
res=4 4 2
[STAGE]
grid_spac=50 50 50
[STAGE]
grid_spac=30 30 30
res=2 2 1
"""


def registration(scans: Path, outputs: Path) -> Work:
    """Of ct.nrrd onto cbct.nrrd, within field.nrrd."""
    settings, files = scans / "plastimatch.ini", {name: scans / f"{name}.nrrd" for name in ("cbct", "ct", "field")}
    settings.write_text(REGISTRATION.format(folder=outputs, **files))
    return process("plastimatch", "register", settings)


def register(case: Case) -> Work:
    return registration(case.input(""), case.outputs)


def export(case: Case) -> Work:
    return process("plastimatch", "convert", "--input", case.input("cbct.nrrd"), "--output-dicom", case.outputs / "ct")

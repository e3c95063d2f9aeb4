"""The engine's messages name flags of the command line. In a panel, they name the control that does the same."""

import re

from slicer.i18n import tr as _


def in_panel_words(message: str) -> str:
    controls = {
        "--device cpu": _("Device > CPU"),
        "--no-aligned": _("Position > Bone match"),
        "--planning-ct": _("Method > Guided and completed by the planning CT"),
        "--register deformable": _("Register > Deformably"),
        "--register": _("Evaluate > Register"),
    }
    # Only a list of cases can bring these to a panel.
    for flag in ("--mask", "--series", "--cbct-series", "--reference-series", "--image-dose", "--reference-dose"):
        controls[flag] = _("a list's column {name}").format(name=flag[2:].replace("-", "_"))
    for flag in ("--accept", "--key", "--list", "--overwrite", "--patient-position", "--reference"):
        controls[flag] = _("the command line's {flag}").format(flag=flag)
    return re.sub(rf"(?<![^\s(])({'|'.join(controls)})(?![\w=-])", lambda found: controls[found[1]], message)

"""What has become of each fraction of a course: the state to resume from, and the summary."""

import json
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path

from cbct2ct.errors import OutputError
from cbct2ct.io.atomic import write_file
from cbct2ct.io.destination import own_entries
from cbct2ct.io.sheet import sheet_bytes
from cbct2ct.model.card import with_tuples

STATE, SUMMARY = "course.json", "summary.csv"


@dataclass(frozen=True)
class Fraction:
    name: str
    key: str  # a hash of the CBCT's UID or file name
    acquired: str
    stamp: str = ""  # a hash of the inputs' sizes and the settings
    status: str = "unfinished"  # or "converted", "held" (a check failed, so no DICOM) or "error"
    output: str = ""  # within the course's folder
    placed_by: str = ""
    structures: bool = False
    failed: tuple[str, ...] = ()
    verdict: str = ""


@dataclass
class Ledger:
    folder: Path
    patient: str  # a hash
    fractions: list[Fraction]
    left_out: list[str]

    @classmethod
    def open(cls, folder: Path, patient: str, left_out: list[str]) -> "Ledger":
        if not (folder / STATE).is_file():
            if own_entries(folder):
                raise OutputError(f"{folder} is not empty, and holds no course. Choose a new folder.")
            return cls(folder, patient, [], left_out)
        try:
            state = json.loads((folder / STATE).read_text("utf-8"))
            ledger = cls(
                folder, state["patient"], [Fraction(**with_tuples(each)) for each in state["fractions"]], left_out
            )
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise OutputError(f"{folder / STATE} is damaged. Choose a new folder.") from error
        if ledger.patient != patient:
            raise OutputError(f"{folder} holds another patient's course. Choose a new folder.")
        return ledger

    def fraction(self, key: str, acquired: str) -> Fraction:
        """A fraction keeps its number when others are added to the export."""
        known = (fraction for fraction in self.fractions if fraction.key == key)
        return next(known, Fraction(f"fraction-{len(self.fractions) + 1:02d}", key, acquired))

    def save(self, fraction: Fraction) -> Fraction:
        self.fractions = list(({each.key: each for each in self.fractions} | {fraction.key: fraction}).values())
        state = {"patient": self.patient, "fractions": [asdict(each) for each in self.fractions]}
        write_file(self.folder / STATE, json.dumps(state, indent=1).encode())
        write_file(self.folder / SUMMARY, self._summary())
        return fraction

    def _summary(self) -> bytes:
        rows = [("Fraction", "Acquired", "Status", "Output", "Placed by", "Structures", "Verdict")]
        rows += [
            (
                one.name,
                one.acquired,
                one.status,
                one.output,
                one.placed_by,
                "yes" if one.structures else "no",
                one.verdict,
            )
            for one in self.fractions
        ]
        rows += [("", "", "left out", "", "", "", f"{count} x {why}") for why, count in Counter(self.left_out).items()]
        return sheet_bytes(rows)

"""What is timed, and against what."""

from dataclasses import dataclass

from benchmarks.speed.case import FRACTIONS, SIZES, SLICES, STEPS, by_size

SHORT = ("small", "usual")
USUAL = ("usual",)
BATCH_SLICES = 8


@dataclass(frozen=True)
class Part:
    """Of a peer's time: one of its trials, so many times over."""

    job: str
    size: str
    times: float = 1


@dataclass(frozen=True)
class Peer:
    name: str
    parts: dict[str, list[Part]] | None = None  # by size
    seconds: float = 0  # a stated baseline, which is not timed

    def __add__(self, other: "Peer") -> "Peer":
        return Peer(f"{self.name} and {other.name}", {size: self.parts[size] + other.parts[size] for size in SIZES})


def timed(name: str, job: str) -> Peer:
    return Peer(name, {size: [Part(job, size)] for size in SIZES})


def slow(name: str, job: str) -> Peer:
    """Its large time is taken as ten times its usual one."""
    return Peer(f"{name}*", timed(name, job).parts | {"large": [Part(job, "usual", 10)]})


def scaled(name: str, job: str, times: dict[str, float]) -> Peer:
    return Peer(f"{name}*", {size: [Part(job, "usual", times[size])] for size in SIZES})


@dataclass(frozen=True)
class Row:
    feature: str
    what: str
    job: str
    peer: Peer
    sizes: tuple[str, ...] = SIZES  # that the usual run has time for
    sized: bool = True

    @property
    def interface(self) -> str:
        return {"commands": "command", "library": "library", "slicer_module": "Slicer"}[self.job.split(".")[0]]


# Its recipe resamples our 2 mm slices to 3 mm.
NETWORK = scaled("IMPACT-Synth", "peers.impact_synth.ten_slices", {size: SLICES[size] * 2 / 30 for size in SIZES})
REGISTRATION = slow("plastimatch", "peers.plastimatch.register")
REGISTRATIONS = scaled("plastimatch", "peers.plastimatch.register", FRACTIONS)
PIX2PIX = scaled("Pix2Pix", "peers.plain_training.one_slice", by_size(*(BATCH_SLICES * n for n in STEPS.values())))
SCORES_IN_3D = slow("scikit-image", "commands.scikit_image in_3d sct cbct")
FRAME = Peer("a frame at 60 Hz", seconds=1 / 60)


def simpleitk(job: str) -> Peer:
    return timed("SimpleITK", f"peers.simpleitk.{job}")


ROWS = (
    Row("start", "`--help`", "commands.show_help", Peer("our limit", seconds=0.2), USUAL, sized=False),
    Row("start", "Loading the modules", "slicer_module.start", FRAME, USUAL, sized=False),
    Row("read", "Read DICOM", "library.read cbct", simpleitk("read cbct")),
    Row("read", "Read DICOM", "slicer_module.read", simpleitk("read cbct")),
    Row("read", "Read JPEG 2000", "library.read jpeg2000", simpleitk("read jpeg2000"), SHORT),
    Row("read", "Read .nii.gz", "library.read cbct.nii.gz", simpleitk("read cbct.nii.gz"), SHORT),
    Row("write", "Write DICOM", "commands.export", timed("plastimatch", "peers.plastimatch.export")),
    Row("write", "Write DICOM", "library.write ct", simpleitk("write ct")),
    Row("write", "Write DICOM", "slicer_module.export", simpleitk("write ct"), SHORT),
    Row("write", "Write .nii.gz", "library.write ct.nii.gz", simpleitk("write ct.nii.gz"), SHORT),
    Row("convert", "Convert a head", "commands.convert head", NETWORK),
    Row("convert", "Convert a pelvis", "commands.convert cbct", NETWORK),
    Row("convert", "Convert a pelvis", "library.convert", NETWORK),
    Row("convert", "Convert a pelvis", "slicer_module.convert", NETWORK, SHORT),
    Row("guided", "Convert with the planning CT", "commands.guided", NETWORK + REGISTRATION),
    Row("guided", "Convert with the planning CT", "library.guided", NETWORK + REGISTRATION, SHORT),
    Row("guided", "Convert with the planning CT", "slicer_module.guided", NETWORK + REGISTRATION, SHORT),
    Row("register", "Register", "commands.register", REGISTRATION),
    Row("register", "Register", "library.register", REGISTRATION, SHORT),
    Row("register", "Register", "slicer_module.register", REGISTRATION, SHORT),
    Row("prepare", "Prepare", "commands.prepare", REGISTRATIONS),
    Row("prepare", "Prepare", "library.prepare", REGISTRATIONS, USUAL),
    Row("prepare", "Prepare", "slicer_module.prepare", REGISTRATIONS, USUAL),
    Row("train", "Train", "commands.train", PIX2PIX),
    Row("train", "Train", "library.train", PIX2PIX, USUAL),
    Row("train", "Train", "slicer_module.train", PIX2PIX, USUAL),
    Row("evaluate", "Evaluate", "commands.evaluate", slow("scikit-image", "commands.scikit_image by_slice sct")),
    Row("evaluate", "Evaluate", "library.evaluate", slow("scikit-image", "peers.scikit_image.evaluate")),
    Row("report", "Report", "commands.report", SCORES_IN_3D),
    Row("report", "Report", "library.report", SCORES_IN_3D, SHORT),
    Row("report", "Report", "slicer_module.report", SCORES_IN_3D, SHORT),
    Row("profile", "Profile", "library.profile", simpleitk("profile")),
    Row("profile", "Profile", "slicer_module.profile", FRAME),
    *(
        Row("roi", f"ROI, {shape}", f"{interface}.roi {shape}", peer)
        for shape in ("box", "segment")
        for interface, peer in (("library", simpleitk(f"roi {shape}")), ("slicer_module", FRAME))
    ),
)

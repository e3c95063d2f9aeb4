"""A simulated scanner: its geometry, and how strong each of its artefacts is. Zero turns an artefact off."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

Trajectory = Literal["full", "half", "short"]


@dataclass(frozen=True)
class Scanner:
    field_radius_mm: float = 230.0
    field_length_mm: float = 160.0  # on the axis of rotation
    cone_slope: float = 0.0  # how much shorter the field is at each end, per mm from the axis
    trajectory: Trajectory = "full"  # "half": an offset detector; "short": 180 degrees plus the fan

    # In the projections
    scatter: float = 0.0  # scatter over primary behind the thickest part; negative is over-correction
    hardening: float = 0.0  # the quadratic term of the line integral
    bow_tie: float = 0.0  # line integral left over by a filter that sags as the gantry turns
    truncation: float = 0.0  # the share of the truncation error that the scanner leaves
    motion_mm: float = 0.0
    streaks: float = 0.0  # line integral by which moving gas, or metal, is inconsistent

    # In the image
    shading: float = 0.0  # smooth, relative to water
    rim: float = 0.0  # the same, at the edge of the field
    gain: float = 1.0
    offset_hu: float = 0.0
    bone_gain: float = 1.0  # a softer or harder spectrum than the CT's
    noise_hu: float = 0.0
    rings_hu: float = 0.0
    floor_hu: float = -1000.0  # lower values are clipped

    # Seen in some real scans only
    organ_motion_mm: float = 0.0  # of gas and soft tissue, in parts of the body
    glare: float = 0.0  # at the rim, where the field cuts the patient; relative to water
    metal_streaks: float = 0.0  # beside the metal; relative to water
    noise_stretch: float = 0.0  # in grains, along one direction
    noise_overlap: float = 0.0  # the correlation between neighbouring slices


# A half-fan pelvis scan with little correction.
EXAMPLE = Scanner(
    trajectory="half", scatter=1.0, hardening=0.01, bow_tie=0.1, streaks=0.15, shading=0.07, noise_hu=22, rings_hu=10
)


def random_scanner(rng: np.random.Generator, severity: float, body_width_mm: float) -> Scanner:
    """Severity 0 adds nothing, 0.3 is a well-corrected scanner and 1 a poor one.

    The ranges are far wider than physics suggests: narrower ones did not carry over to real scans.
    """

    def sometimes(chance: float, low: float, high: float) -> float:
        return severity * rng.uniform(low, high) * (rng.random() < chance)

    small_field = rng.random() < (0.8 if body_width_mm < 260 else 0.45)
    trajectories = get_args(Trajectory)
    return Scanner(
        field_radius_mm=rng.uniform(110, 150) if small_field else rng.uniform(190, 250),
        field_length_mm=rng.uniform(150, 270),
        cone_slope=rng.uniform(0.05, 0.13) * (rng.random() < 0.5),
        trajectory=trajectories[rng.choice(3, p=[0.3, 0.0, 0.7] if small_field else [0.2, 0.8, 0.0])],
        scatter=sometimes(0.85, -0.25, 1.6),
        hardening=sometimes(0.7, -0.008, 0.025),
        bow_tie=sometimes(0.6, -0.2, 0.2),
        truncation=min(1.0, sometimes(0.85, 0.2, 1.3)),
        motion_mm=sometimes(0.35, 0, 2.5),
        streaks=sometimes(0.6, 0, 0.3),
        shading=sometimes(0.9, 0.02, 0.2),
        rim=sometimes(0.8 if small_field else 0.4, 0.05, 0.65),
        gain=1 + sometimes(0.7, -0.2, 0.16),
        offset_hu=sometimes(0.5, -120, 140),
        bone_gain=1 + sometimes(0.6, -0.2, 0.3),
        noise_hu=rng.uniform(2, 7) ** 2 * min(1.0, 5 * severity),
        rings_hu=sometimes(0.4, 0, 20),
        floor_hu=float(rng.choice([-1000, -1000, -1024])),
    )


def with_rarer_artefacts(scanner: Scanner, rng: np.random.Generator, severity: float) -> Scanner:
    """For training: what a model must have met, though most scans do not show it."""
    if rng.random() < 0.25:  # no scatter correction, only a calibration that brings water back near its level
        scatter = severity * rng.uniform(0.7, 3.5)
        scanner = replace(
            scanner, scatter=scatter, gain=1 + rng.uniform(0, 0.15) * float(np.log1p(scatter)), offset_hu=0.0
        )
        scanner = replace(scanner, shading=scanner.shading * rng.random(), rim=scanner.rim * rng.random())
    return replace(
        scanner,
        organ_motion_mm=severity * rng.uniform(3, 18) * (rng.random() < 0.4),
        glare=severity * 0.5 * 14 ** rng.random() * (rng.random() < 0.45),
        metal_streaks=severity * rng.uniform(0.05, 0.5) * (rng.random() < 0.5),
        noise_stretch=rng.uniform(1.5, 8) * (rng.random() < 0.35),
        noise_overlap=rng.uniform(0, 0.55) * (rng.random() < 0.5),
    )

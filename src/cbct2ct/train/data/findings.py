"""Paints into a slab what a network must learn to leave alone: gas, lesions, implants, arms, bolus, masks, couches."""

import cv2
import numpy as np

from cbct2ct.simulate import phantoms
from cbct2ct.simulate.shading import smooth_noise
from cbct2ct.train.data.variation import SIZE, from_skin_px

BLOBS = (  # chance of one more, HU, radius in pixels
    (0.35, (-1000, -900), (4, 20)),  # gas
    (0.3, (-60, 130), (2, 15)),  # tumours and cysts
    (0.15, (1500, 3500), (1, 4)),  # clips and markers
    (0.04, (2500, 6000), (8, 20)),  # prostheses
)


def add_findings(hu: np.ndarray, rng: np.random.Generator) -> None:
    if not len(places := _soft_places(hu)):
        return
    for chance, values_hu, radii_px in BLOBS:
        while rng.random() < chance:
            _paint_blob(hu, rng.choice(places), rng.uniform(*radii_px), rng.uniform(*values_hu), rng)
    if rng.random() < 0.08:
        _add_arms(hu, places, rng)
    if rng.random() < 0.08:
        _add_layer(hu, rng.uniform(3, 13), rng.uniform(-30, 120), rng)  # bolus
    elif rng.random() < 0.12:
        _add_layer(hu, rng.uniform(2, 4), rng.uniform(-750, 0), rng)  # mask
    if rng.random() < 0.35:
        _add_couch_top(hu, places[:, 0].max() + rng.integers(12, 45), rng)


def add_faint_lesions(hu: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Returns the share of each voxel that they fill."""
    shares, places = np.zeros_like(hu), _soft_places(hu)
    z, y, x = np.ogrid[: len(hu), -8:8, -8:8]
    for row, column in rng.choice(places, min(70, rng.poisson(len(places) / 45))):
        radius_px, (up, across, down) = 2 * 2.5 ** rng.random() ** 2, rng.uniform(-0.5, 0.5, 3)
        distance_px = np.hypot((y - down) * rng.uniform(0.8, 1.25), x - across)
        through = np.clip(0.5 + (radius_px - 3.5 * np.abs(z - rng.integers(len(hu)) - up)) / 3.5, 0, 1)
        patch = np.s_[:, row - 8 : row + 8, column - 8 : column + 8]
        share = np.clip(radius_px + 0.5 - distance_px, 0, 1) * through * (hu[patch] > -300)
        hu[patch] += share * rng.uniform(25, 80) * rng.choice([-1, 1])
        shares[patch] = np.maximum(shares[patch], share)
    return shares


def _soft_places(hu: np.ndarray) -> np.ndarray:
    deep = cv2.erode((np.abs(hu[len(hu) // 2, ::4, ::4]) < 150).astype(np.uint8), np.ones((5, 5), np.uint8))
    return 4 * np.argwhere(deep[8:-8, 8:-8]) + 32


def _paint_blob(
    hu: np.ndarray, centre: np.ndarray, radius_px: float, value_hu: float, rng: np.random.Generator
) -> None:
    y, x = np.ogrid[-32:32, -32:32]
    distance = np.hypot(y * rng.uniform(1, 1.8), x) * np.exp(0.15 * smooth_noise(rng, 5, (64, 64)))
    widest = rng.integers(len(hu)) + rng.uniform(-0.4, 0.4)
    for index, plane in enumerate(hu[:, centre[0] - 32 : centre[0] + 32, centre[1] - 32 : centre[1] + 32]):
        reach = np.sqrt(max(0, (radius_px + 0.75) ** 2 - (3 * (index - widest)) ** 2))
        plane += np.clip((reach - distance) / 1.5, 0, 1) * (plane > -300) * (value_hu - plane)


def _add_arms(hu: np.ndarray, places: np.ndarray, rng: np.random.Generator) -> None:
    radius, fat, row = rng.uniform(28, 52), rng.uniform(3, 12), np.median(places[:, 0]) + rng.uniform(-20, 50)
    layers = (20, radius), (-100, radius - 1.5), (50, radius - fat), (1300, 0.24 * radius), (-20, 0.14 * radius)
    reach = radius + rng.uniform(8, 30)
    shapes = [
        phantoms.Shape(value_hu, column - SIZE / 2, row - SIZE / 2, size, 1.15 * size)
        for column in (places[:, 1].min() - reach, places[:, 1].max() + reach)
        for value_hu, size in layers
    ]
    np.maximum(hu, phantoms.draw(shapes, np.zeros(1), SIZE, 1.0), out=hu, where=hu < -150)


def _add_layer(hu: np.ndarray, thickness_px: float, value_hu: float, rng: np.random.Generator) -> None:
    covered = smooth_noise(rng, 4, hu.shape[1:]) > 0.4
    for plane in hu:
        distance_px = from_skin_px(plane)
        plane += (
            np.clip(thickness_px - distance_px, 0, 1) * (covered & (distance_px > 0)) * np.maximum(value_hu - plane, 0)
        )


def _add_couch_top(hu: np.ndarray, row: int, rng: np.random.Generator) -> None:
    """Two plates, with foam between them."""
    plate_px, foam_px, left = rng.integers(2, 13), rng.integers(5, 50), rng.integers(0, 150)
    layers = np.repeat(
        [rng.uniform(-500, 350), rng.uniform(-970, -780)] * 2, np.array([plate_px, foam_px, plate_px, 0])
    )
    part = hu[:, row : row + len(layers), left : SIZE - left]
    np.maximum(part, layers[: part.shape[1], None], out=part, where=part < -500)

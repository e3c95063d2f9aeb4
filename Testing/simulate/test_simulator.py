from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from shapes import disc, image, marked_body, voxels_of

import cbct2ct
from cbct2ct.image.scan import Scan
from cbct2ct.simulate import projector
from cbct2ct.simulate.cbct import simulate_cbct
from cbct2ct.simulate.scanner import Scanner

WATER = np.where(disc(200, 2, 140), 0, -1000)[None].repeat(3, 0).astype(np.int16)


def scan_of_water(**artefacts):
    return voxels_of(simulate_cbct(Scan(image(WATER)), scanner=Scanner(**artefacts)))[1].astype(float)


def ring(inner_mm, outer_mm):
    return disc(200, 2, outer_mm) & ~disc(200, 2, inner_mm)


def test_the_projections_of_a_disc_are_its_chords():
    sinogram = projector.project(disc(128, 4, 100, (30, -50))[None].astype(np.float32))[0]
    from_centre_mm = projector.OFFSETS_MM - (-50 * np.cos(projector.ANGLES) + 30 * np.sin(projector.ANGLES))[:, None]
    chords_mm = 2 * np.sqrt(np.maximum(100**2 - from_centre_mm**2, 0))
    assert np.abs(sinogram / 0.02 - chords_mm).mean() < 1.5


def test_the_chords_of_a_disc_reconstruct_to_water():
    chords = 0.02 * 2 * np.sqrt(np.maximum(100**2 - projector.OFFSETS_MM**2, 0))
    plane = projector.reconstruct(np.tile(chords, (1, projector.VIEWS, 1)))[0]
    assert plane[disc(128, 4, 80)] == pytest.approx(1, abs=0.02)


def test_a_perfect_scanner_adds_nothing():
    assert (scan_of_water() == WATER[1]).all()


@pytest.mark.parametrize("artefact", [{"scatter": 1.0}, {"hardening": 0.025}])
def test_scatter_and_hardening_cup(artefact):
    plane = scan_of_water(**artefact)
    assert plane[disc(200, 2, 30)].mean() < plane[ring(115, 130)].mean() - 40


def test_truncation_shows_at_the_rim_and_nothing_lies_beyond_it():
    plane = scan_of_water(field_radius_mm=110, truncation=1.0)
    assert abs(plane[ring(100, 107)].mean()) > 2 * abs(plane[disc(200, 2, 30)].mean())
    assert (plane[~disc(200, 2, 112)] == -1000).all()


def test_noise_has_the_stated_spread():
    assert scan_of_water(noise_hu=30)[disc(200, 2, 120)].std() == pytest.approx(30, rel=0.25)


def test_rings_are_round():
    plane = scan_of_water(rings_hu=40)
    assert plane[disc(200, 2, 60)].std() > 5
    assert plane == pytest.approx(plane.T, abs=1)


def test_the_trajectory_shapes_the_bow_tie_artefact():
    full, half, short = (
        scan_of_water(bow_tie=0.2, trajectory=kind)[disc(200, 2, 130)] for kind in ("full", "half", "short")
    )
    assert min(np.abs(a - b).max() for a, b in ((full, half), (full, short), (half, short))) > 5


def test_streaks_need_something_to_come_from():
    assert (scan_of_water(streaks=0.3)[disc(200, 2, 100)] == 0).all()
    gas = np.where(disc(200, 2, 10), -1000, WATER)
    plane = voxels_of(simulate_cbct(Scan(image(gas)), scanner=Scanner(streaks=0.3)))[1]
    assert plane[ring(20, 60)].std() > 10


def test_the_cone_narrows_the_end_slices():
    scanner = Scanner(field_radius_mm=120, field_length_mm=90, cone_slope=0.1)
    long = Scan(image(WATER[:1].repeat(41, 0)))
    radii_mm = 2 * np.sqrt((voxels_of(simulate_cbct(long, scanner=scanner)) > -500).sum(axis=(1, 2)) / np.pi)
    assert radii_mm == pytest.approx(np.clip((45 - 3 * np.abs(np.arange(41) - 20)) / 0.1, 0, 120), abs=1.5)
    blunt = voxels_of(simulate_cbct(long, scanner=replace(scanner, cone_slope=0)))
    assert (blunt[6] == blunt[20]).all()


def test_a_seed_fixes_the_scan_in_any_axis_order():
    upright = image(marked_body())
    first, other = (voxels_of(cbct2ct.simulate(upright, seed=seed)) for seed in (3, 4))
    turned = cbct2ct.simulate(sitk.DICOMOrient(upright, "SLA"), seed=3).image
    assert (voxels_of(sitk.DICOMOrient(turned, "LPS")) == first).all()
    assert np.abs(first - other).mean() > 5


def test_scatter_costs_a_small_insert_as_much_contrast_as_the_physics_says():
    """Behind the middle of a cylinder, every ray has the stated scatter, so contrast falls to 1 / (1 + scatter)."""
    water, insert = np.where(disc(256, 1, 100), 0, -1000)[None].repeat(3, 0), disc(256, 1, 2.5)
    plain, marked = (
        voxels_of(simulate_cbct(Scan(image(hu.astype(np.int16), 1.0)), scanner=Scanner(scatter=1.0)))[1]
        for hu in (water, water + 200 * insert)
    )
    assert (marked - plain)[insert].mean() == pytest.approx(100, abs=15)
    assert np.abs(marked - plain)[disc(256, 1, 12) & ~insert].max() < 10  # and it has no halo


def test_glare_lies_at_the_rim_and_only_where_the_field_cuts_the_patient():
    cut, whole = (scan_of_water(field_radius_mm=radius_mm, glare=2.0) for radius_mm in (110, 170))
    assert cut[ring(104, 108)].max() > 500 > 100 > cut[disc(200, 2, 50)].max()
    assert (whole == WATER[1]).all()


def test_metal_streaks_need_metal_and_fade_away_from_it():
    assert (scan_of_water(metal_streaks=0.3) == WATER[1]).all()
    clip = np.where(disc(200, 2, 4), 3000, WATER)
    plane = voxels_of(simulate_cbct(Scan(image(clip)), scanner=Scanner(metal_streaks=0.3)))[1]
    assert plane[ring(8, 20)].std() > 3 * plane[ring(80, 120)].std() > 15


def test_moving_gas_streaks_the_tissue_around_it():
    gas = np.where(disc(200, 2, 15), -1000, WATER)
    spreads = [
        voxels_of(simulate_cbct(Scan(image(gas)), seed, scanner=Scanner(organ_motion_mm=10)))[1][ring(25, 50)].std()
        for seed in range(4)
    ]
    assert max(spreads) > 20


def test_noise_overlaps_between_slices_as_stated():
    scanner = Scanner(noise_hu=30, noise_overlap=0.5, noise_stretch=3)
    noise = voxels_of(simulate_cbct(Scan(image(WATER[:1].repeat(8, 0))), scanner=scanner))[:, disc(200, 2, 120)]
    assert np.corrcoef(noise[6], noise[7])[0, 1] == pytest.approx(0.5, abs=0.06)
    assert noise.std() == pytest.approx(30, rel=0.25)

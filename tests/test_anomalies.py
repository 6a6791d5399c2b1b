"""Anomaly scores: RX against Spectral Python, and the default on planted targets."""

import json
from pathlib import Path

import numpy as np
import pytest
import spectral
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score
from support import SAMPLE, TILES, TRANSFORM, correlated, read, refusal, report, smooth, write

import rasterpca

TARGETS = [(20, 31), (64, 64), (90, 15)]


def with_targets(bands=40):
    """Smooth ground, noise, and a narrow absorption in three pixels."""
    values = smooth(bands, 110, 90, sources=4) + np.random.default_rng(0).normal(
        0, 5, (bands, 110, 90)
    )
    for depth, (row, column) in zip((300, 200, 120), TARGETS, strict=True):
        values[bands // 2 : bands // 2 + 2, row, column] -= depth
    return values.astype("float32")


def anomalies(values, *options, **profile):
    return report(write("a.tif", values, **profile), *options, command="anomalies")


def test_rx_is_spectral_pythons(small_chunks):
    values = correlated(12, 70, 90)
    anomalies(values, "--detector", "rx", **TILES)
    assert_allclose(read("pca_out/score.tif")[0], spectral.rx(values.transpose(1, 2, 0)), rtol=1e-5)


def test_rx_ignores_constant_and_copied_bands():
    values = correlated(4, 40, 50)
    padded = np.concatenate([values, values[:1], values[:1] * 0 + 3])
    found = rasterpca.anomaly_score(padded, detector="rx")
    assert_allclose(found, spectral.rx(values.transpose(1, 2, 0)), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("bands", [6, 40])
def test_the_strongest_anomalies_are_the_targets(bands):
    found = anomalies(with_targets(bands))
    points = json.loads(Path("pca_out/anomalies.geojson").read_text())["features"]
    first = [point["properties"] for point in points[:3]]
    assert {(one["row"] - 0.5, one["column"] - 0.5) for one in first} == set(TARGETS)
    assert (first[0]["x"], first[0]["y"]) == TRANSFORM * (first[0]["column"], first[0]["row"])
    assert first[0]["score"] == read("pca_out/score.tif").max()
    assert [point["id"] for point in points] == list(range(1, found["n_anomalies"] + 1))
    assert Path("pca_out/report.html").read_text("utf-8").count("Spectrum and background") >= 6


def test_the_default_beats_rx_on_real_ground():
    """Each target is ordinary ground, in the wrong place."""
    values = np.concatenate([read(path) for path in sorted(SAMPLE.glob("b*.tif"))]).astype(float)
    rng, labels = np.random.default_rng(0), np.zeros(values.shape[1:], bool)
    for row, column, *source in rng.integers(5, 340, (40, 4)):
        values[:, row : row + 2, column : column + 2] = values[:, *source][:, None, None]
        labels[row : row + 2, column : column + 2] = True
    local, rx = (
        roc_auc_score(labels.ravel(), rasterpca.anomaly_score(values, detector=name).ravel())
        for name in ("local", "rx")
    )
    assert local > max(0.75, rx + 0.2)


def test_a_wide_anomaly_is_not_hidden_by_itself():
    values = with_targets()
    values[10:14, 35:55, 10:30] += 400
    score = rasterpca.anomaly_score(values)
    assert score[35:55, 10:30].min() > np.quantile(score[60:], 0.99)


def test_chunks_never_show_and_nodata_stays(request):
    values = with_targets()
    values[3, 40:50, 28:40] = np.nan
    whole = anomalies(values, "--no-plots", **TILES)["strongest"], read("pca_out/score.tif")[0]
    assert_array_equal(np.isnan(whole[1]), np.isnan(values[3]))
    request.getfixturevalue("small_chunks")
    cut = anomalies(values, "--no-plots", **TILES)["strongest"], read("pca_out/score.tif")[0]
    assert_allclose(cut[1], whole[1], rtol=1e-5)
    assert [one["row"] for one in cut[0]] == [one["row"] for one in whole[0]]
    lazy = rasterpca.anomaly_score(rasterpca.open_bands("a.tif"))
    assert lazy.chunks
    assert_allclose(lazy, whole[1], rtol=1e-5)


@pytest.mark.parametrize("part", [np.s_[:1], np.s_[:, :1], np.s_[:, :3, :2]])
def test_one_band_or_a_few_pixels_are_scored(part):
    anomalies(with_targets(6)[part])
    assert np.isfinite(read("pca_out/score.tif")).all()


def test_one_odd_pixel_on_a_plain_is_found():
    values = np.full((3, 30, 30), 7.0)
    values[1, 4, 20] = 8
    assert rasterpca.anomaly_score(values, nodata="none").argmax() == 4 * 30 + 20


def test_pixels_that_never_have_all_bands_are_refused():
    values = with_targets(6)
    values[0, :50], values[1, 50:] = np.nan, np.nan
    assert "Too few pixels" in refusal(write("a.tif", values), command="anomalies")


def test_a_stray_value_hides_no_target():
    values = with_targets()
    values[:, 105, 80] = -3.4e38
    score = rasterpca.anomaly_score(values, nodata="none")[:95]
    assert np.unravel_index(score.argmax(), score.shape) == TARGETS[0]


def test_pixels_that_are_dropped_for_one_band_are_noted():
    values = with_targets(6)
    values[2, :60] = np.nan
    assert any("55% of the pixels" in note for note in anomalies(values, "--no-plots")["notes"])

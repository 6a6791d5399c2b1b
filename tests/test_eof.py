"""Empirical orthogonal functions, against xeofs and planted modes."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from affine import Affine
from numpy.testing import assert_allclose
from support import read, refusal, report, smooth, write

import rasterpca

LATITUDES, LONGITUDES = np.arange(78.0, 0, -4), np.arange(2.0, 120, 4)
MONTHS = np.arange("2001-01", "2002-07", dtype="datetime64[M]")
PLACE = {"crs": "EPSG:4326", "transform": Affine(4, 0, 0, 0, -4, 80)}


def series():
    """Three modes and noise, on a mean field that is far larger."""
    rng = np.random.default_rng(0)
    modes = (smooth(3, 20, 30) - 5000) / 300
    anomalies = np.tensordot(rng.normal(size=(len(MONTHS), 3)), modes, 1)
    mean_field = 280 + 40 * np.cos(np.radians(LATITUDES))[:, None]
    return mean_field + anomalies + rng.normal(0, 0.02, anomalies.shape)


def cube():
    time = MONTHS.astype("datetime64[ns]")
    return xr.DataArray(series(), {"time": time, "lat": LATITUDES, "lon": LONGITUDES})


def saved(values=None):
    names = {"descriptions": [f"z_{month}" for month in MONTHS]}
    return write("z.tif", series() if values is None else values, attributes=names, **PLACE)


def correlation(one, other):
    return abs(np.corrcoef(np.ravel(one), np.ravel(other))[0, 1])


@pytest.mark.filterwarnings("ignore")
def test_it_agrees_with_xeofs():
    theirs = pytest.importorskip("xeofs").single.EOF(3, use_coslat=True, solver="full")
    theirs.fit(cube(), dim="time")
    ours = rasterpca.PCA(3, method="eof", dim="time")
    maps = ours.fit_transform(cube())
    # Our areas are on the ellipsoid, and theirs on a sphere.
    assert_allclose(ours.explained_variance_ratio_, theirs.explained_variance_ratio(), rtol=0.01)
    unweighted = theirs.components() / np.sqrt(np.cos(np.radians(cube().lat)))
    for mode in range(3):
        assert correlation(ours.components_[mode], theirs.scores()[mode]) > 0.9999
        assert correlation(maps[mode], unweighted[mode].sel(lat=LATITUDES)) > 0.9999


def test_unweighted_it_is_the_svd_of_the_anomalies():
    anomalies = (series() - series().mean(axis=0)).reshape(len(MONTHS), -1)
    singular = np.linalg.svd(anomalies, compute_uv=False)
    found = report(saved(), "--method", "eof", "--weights", "none", "-k", "auto")
    assert_allclose(found["eigenvalues"], singular**2 / (anomalies.shape[1] - 1), atol=1e-9)
    assert found["n_components"] == 3


def test_the_files_are_the_maps_the_mean_and_the_dated_series():
    report(saved(), "--method", "eof", "-k", 3, "--reconstruct")
    mean, maps = read("pca_out/mean.tif"), read("pca_out/pcs.tif")
    assert_allclose(mean[0], series().mean(axis=0), rtol=1e-6)
    heading, *rows = csv.reader(Path("pca_out/series.csv").read_text().splitlines())
    assert heading == ["date", "band", "PC1", "PC2", "PC3"]
    assert [row[0] for row in rows] == [f"{month}-01" for month in MONTHS]
    rebuilt = mean + np.tensordot(np.array([row[2:] for row in rows], float), maps, 1)
    assert_allclose(rebuilt, series(), atol=0.1)
    assert_allclose(read("pca_out/reconstructed.tif"), rebuilt, atol=1e-3)
    page = Path("pca_out/report.html").read_text("utf-8")
    assert all(words in page for words in ("of 18 dates", "Time series", "highest on z_200"))


def test_the_inverse_has_the_mean_back_or_is_refused():
    report(saved(), "--method", "eof", "-k", 3, "--scaling", "whiten")
    rasterpca.inverse("pca_out/pcs.tif", "back", model="pca_out/model.json")
    assert_allclose(read("back/reconstructed.tif"), series(), atol=0.1)
    shutil.copy("pca_out/pcs.tif", "edited.tif")
    arguments = "edited.tif", "--model", "pca_out/model.json", "-o", "again"
    assert "mean.tif" in refusal(*arguments, command="inverse")
    report("pca_out/mean.tif", *arguments, command="inverse")
    assert_allclose(read("again/reconstructed.tif"), series(), atol=0.1)


def test_labelled_scores_carry_the_mean_field():
    eof = rasterpca.PCA(3, method="eof", dim="time")
    scores = eof.fit_transform(cube().chunk(lat=7))
    assert_allclose(scores.mean_field, series().mean(axis=0))
    assert_allclose(eof.inverse_transform(scores), series(), atol=0.1)
    assert_allclose(eof.reconstruct(series()), series(), atol=0.1)
    with pytest.raises(rasterpca.ModelError, match="mean field"):
        eof.inverse_transform(scores.values)


def test_with_gaps():
    holed = np.where(np.random.default_rng(1).random(series().shape) < 0.3, np.nan, series())
    whole = report(saved(), "--method", "eof", "-k", 3)["explained_variance_ratio"]
    found = report(saved(holed), "--method", "eof", "-k", 3, "--fill-gaps", "--reconstruct")
    assert_allclose(found["explained_variance_ratio"][:3], whole[:3], rtol=0.03)
    assert (read("pca_out/reconstructed.tif") - series()).std() < 0.05


def test_a_plain_run_on_a_series_points_to_it():
    assert any("--method eof" in note for note in report(saved())["notes"])
    assert not any("eof" in note for note in report(write("bands.tif", series()))["notes"])


def test_it_cannot_be_standardized():
    assert "does not apply" in refusal(saved(), "--method", "eof", "--standardize", status=2)


def test_the_mean_field_is_found_beside_a_store():
    report(saved(), "--method", "eof", "-k", 3, "--format", "zarr", "--no-plots")
    rasterpca.inverse("pca_out/pcs.zarr", "back", model="pca_out/model.json")
    assert_allclose(read("back/reconstructed.tif"), series(), atol=0.1)


def leading_modes(*numbers):
    """The mean field plus some modes, by NumPy's SVD."""
    mean = series().mean(axis=0)
    anomalies = (series() - mean).reshape(len(MONTHS), -1)
    times = np.linalg.svd(anomalies, full_matrices=False)[0][:, np.subtract(numbers, 1)]
    return mean + (times @ times.T @ anomalies).reshape(series().shape)


@pytest.mark.parametrize("suffix", ["tif", "zarr"])
def test_one_mode_can_be_inverted(suffix):
    options = {"format": "zarr"} if suffix == "zarr" else {}
    eof = rasterpca.run(saved(), method="eof", n_components=1, weights="none", **options).pca
    rasterpca.inverse(f"pca_out/pcs.{suffix}", "back", model=eof)
    assert_allclose(read("back/reconstructed.tif"), leading_modes(1), atol=1e-4)


def test_chosen_or_unnamed_modes_keep_the_mean_field():
    eof = rasterpca.run(saved(), method="eof", n_components=3, weights="none", plots=False).pca
    rasterpca.inverse("pca_out/pcs.tif", "chosen", model=eof, bands="1,3")
    assert_allclose(read("chosen/reconstructed.tif"), leading_modes(1, 3), atol=1e-4)
    edited = write("pca_out/edited.tif", read("pca_out/pcs.tif")[:2], **PLACE)
    assert "count from PC1 to PC2" in rasterpca.inverse(edited, "unnamed", model=eof).notes[-1]
    assert_allclose(read("unnamed/reconstructed.tif"), leading_modes(1, 2), atol=1e-4)

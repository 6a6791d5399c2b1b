"""The section on denoising: each band's noise, and pictures of before and after."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from rasterpca.core.denoise.noise import Noise
from rasterpca.core.model import Model
from rasterpca.core.strips import Array
from rasterpca.core.wording import listed
from rasterpca.report.comparison import Comparison
from rasterpca.report.html.charts import Axis, Chart
from rasterpca.report.html.figures import Spectrum
from rasterpca.report.html.labels import short_names
from rasterpca.report.html.layout import Panel, Row
from rasterpca.report.html.pictures import picture, stretch_of
from rasterpca.report.section import Column, Figure, Section, Table
from rasterpca.report.sections.model import band_column

FEW_SAMPLES = 200


def noise_section(
    model: Model, noise: Noise | None, removed: Array, comparison: Comparison | None
) -> Section:
    """`removed` is the root mean square of what was taken from each band."""
    unknown, headline = [None] * len(model.names), ""
    values = {"noise_std": unknown, "snr": unknown, "removed_rms": removed}
    columns = [
        band_column(model),
        Column("Standard deviation", model.moments.std),
        Column("Removed (RMS)", removed),
    ]
    if noise:
        snr = noise.snr(model.moments.std)
        decibels = np.round(10 * np.log10(snr.clip(1e-3)), 1)
        values |= {"noise_std": noise.std, "snr": snr}
        columns += [Column("Noise", noise.std), Column("Signal/noise, dB", decibels, ".1f")]
        if (noisy := decibels[noise.std > 0]).size:
            most = f" to {noisy.max():.0f}" if np.ptp(noisy) >= 1 else ""
            headline = f"The signal stands {noisy.min():.0f}{most} dB above the noise."

    def draw() -> Iterator[object]:
        assert comparison
        yield "What was removed should look like noise, with no fields or roads in it."
        yield from _comparisons(model, comparison)
        if noise:
            yield Row(_curves(Spectrum.of(model), noise.std, decibels))

    blocks: list[Figure | Table] = [Figure(draw), Table(columns)]
    return Section("Before and after", blocks, values, _notes(model, noise), headline)


def _notes(model: Model, noise: Noise | None) -> list[str]:
    if noise is None:
        return ["The noise is unknown: no square of 2 x 2 stored pixels is valid in every band."]
    notes = []
    if noise.samples < FEW_SAMPLES:
        notes.append(f"The noise is a rough guess, from only {noise.samples} samples of each band.")
    if quiet := listed(np.compress(noise.std == 0, model.names)):
        causes = "A band shows none if it is constant, a copy or a blend of others."
        notes.append(f"No noise was found in {quiet}. {causes}")
    return notes


def _comparisons(model: Model, found: Comparison) -> list[Row]:
    names = [short_names(model.statistics.variables)[band] for band in found.bands]
    height, width = found.crop.shape[2:]
    crop = f"{width} x {height} pixels from row {found.corner[0]}, column {found.corner[1]}"
    rows = {
        f"The whole scene, with {', '.join(names[:3])} as red, green and blue": found.scene[:, :3],
        f"At full resolution: {crop}": found.crop[:, :3],
        f"The same crop of the noisiest band, {names[3]}": found.crop[:, 3:],
    }
    return [Row(_before_and_after(*layers), 3, title) for title, layers in rows.items()]


def _before_and_after(before: Array, after: Array) -> list[Panel]:
    limits = [stretch_of(layer) for layer in before]
    removed = before - after
    sizes = [max(np.abs(stretch_of(layer))) for layer in removed]
    gain = np.median(
        [(high - low) / (2 * size) for (low, high), size in zip(limits, sizes, strict=True)]
    )
    images = (
        picture(before, limits),
        picture(after, limits),
        picture(removed, [(-s, s) for s in sizes]),
    )
    captions = "", "", f"at {gain:,.0f} times the contrast" if gain >= 1.5 else ""
    columns = zip(images, ("Before", "After", "Removed"), captions, strict=True)
    return [Panel.of(image, 480, title, caption) for image, title, caption in columns]


def _curves(spectrum: Spectrum, noise: Array, decibels: Array) -> list[Chart]:
    axes = Axis.linear("Standard deviation", [0, *noise]), Axis.linear("dB", decibels)
    return [
        Chart("Noise", spectrum.axis, axes[0], [spectrum.series(noise, "c1")]),
        Chart("Signal over noise", spectrum.axis, axes[1], [spectrum.series(decibels)]),
    ]

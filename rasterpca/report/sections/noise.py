"""The section on denoising: each band's noise and faults, and pictures of what was removed."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from rasterpca.analysis.noise_gauge import Measured
from rasterpca.core.denoise.denoiser import Removed
from rasterpca.core.denoise.faults import Faults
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
from rasterpca.report.section import Column, Figure, Section, Table, number
from rasterpca.report.sections.model import band_column

FEW_SAMPLES = 200
CLEAN = 0.05  # of each band's standard deviation: the most that is removed from a clean scene


def noise_section(
    model: Model, found: Measured | None, removed: Removed | Array, comparison: Comparison | None
) -> Section:
    """Build the section.

    `removed` is what the denoiser took or, with -k, the root mean square error of each band.
    """
    rms = removed.root_mean_square if isinstance(removed, Removed) else removed
    noise, unknown = found.noise if found else None, [None] * len(model.names)
    values: dict[str, Any] = {"noise_std": unknown, "snr": unknown, "removed_rms": rms}
    columns = [
        band_column(model),
        Column("Standard deviation", model.moments.std),
        Column("Removed (RMS)", rms),
    ]
    headlines, findings, has_faults = [], [], False
    if noise:
        snr = noise.snr(model.moments.std)
        decibels = np.round(10 * np.log10(snr.clip(1e-3)), 1)
        values |= {"noise_std": noise.std, "snr": snr, "noise_kinds": list(_kinds(noise))}
        columns += [Column("Noise", noise.std), Column("Signal/noise, dB", decibels, ".1f")]
        if (noisy := decibels[noise.std > 0]).size:
            most = f" to {noisy.max():.0f}" if np.ptp(noisy) >= 1 else ""
            headlines.append(f"The signal stands {noisy.min():.0f}{most} dB above the noise.")
        if values["noise_kinds"]:
            findings.append(f"The noise is {listed(values['noise_kinds'])}.")
    if found and isinstance(removed, Removed):
        by_band = {
            ("stripe_std", "Stripes"): found.faults.stripe_std,
            ("dead_lines", "Dead lines"): found.faults.dead_lines,
            ("spikes", "Spikes"): np.asarray(removed.spikes),
        }
        values |= {key: numbers for (key, _), numbers in by_band.items()}
        values["stripe_angles"] = [
            one.lines.angle for one in found.faults.stripes if one.bands.size
        ]
        columns += [Column(title, each) for (_, title), each in by_band.items() if each.any()]
        repairs = list(_repairs(model, found.faults, values["spikes"]))
        has_faults = bool(found.faults.stripes) or any(found.faults.spike_counts)
        findings += repairs or ["No stripes, dead lines or spikes were found."]
        values["is_clean"] = not found.faults.stripes and all(rms <= CLEAN * model.moments.std)
        if values["is_clean"]:
            share = f"{100 * CLEAN:.0f} % of its standard deviation"
            headlines.append(f"The scene was already clean: no band changed by more than {share}.")
            findings.insert(0, headlines[-1])

    def draw() -> Iterator[object]:
        assert comparison
        yield "What was removed should have no fields or roads in it."
        yield from _comparisons(model, comparison)
        if has_faults:
            yield from _steps(model, comparison)
        if noise:
            yield Row(_curves(Spectrum.of(model), noise.std, decibels))

    blocks: list[str | Figure | Table] = [*findings, Figure(draw), Table(columns)]
    return Section("Before and after", blocks, values, _notes(model, noise), " ".join(headlines))


def _kinds(noise: Noise) -> Iterator[str]:
    if noise.spectrum is not None:
        yield "smoothed"
    if noise.correlation is not None:
        yield "shared between bands"
    if noise.growth.slope.any():
        yield "growing with brightness"


def _repairs(model: Model, faults: Faults, spikes: Array) -> Iterator[str]:
    def where(counts: Array) -> str:
        return listed(np.compress(counts > 0, model.names), most=5)

    for one in faults.stripes:
        if one.bands.size:
            slanted = f"at {one.lines.angle:.1f} degrees clockwise from up"
            way = {0.0: "along the columns", 90.0: "along the rows"}.get(one.lines.angle, slanted)
            yield f"Stripes {way} were removed from {where(one.std)}."
    for kind, counts in (("Dead lines", faults.dead_lines), ("Spikes", spikes)):
        if counts.any():
            yield f"{kind} were replaced in {where(counts)}: {counts.sum():,} in all."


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
        f"The same crop of the worst band, {names[3]}": found.crop[:, 3:],
    }
    return [Row(_before_and_after(*layers), 3, title) for title, layers in rows.items()]


def _steps(model: Model, found: Comparison) -> Iterator[Row]:
    """What each step took from the worst band. Each picture has a contrast of its own."""
    name = short_names(model.statistics.variables)[found.bands[-1]]
    views = zip(
        ("the whole scene", "the crop"), (found.scene, found.crop), found.steps, strict=True
    )
    for place, (before, after), steps in list(views)[: 1 + (found.scene.shape != found.crop.shape)]:
        layers = [*steps, before[-1] - after[-1] - steps.sum(axis=0)]
        panels = []
        for title, layer in zip(("Stripes and dead lines", "Spikes", "Noise"), layers, strict=True):
            taken = np.abs(layer[np.abs(layer) > 0])
            size = float(np.quantile(taken, 0.9)) if taken.size else 0
            shown = np.where(np.isnan(after[-1]), np.nan, layer)[None]
            caption = f"black to white is ±{number(size)}" if size else "none here"
            panels.append(Panel.of(picture(shown, [(-size or -1, size or 1)]), 480, title, caption))
        yield Row(panels, 3, f"What each step removed from {name}, in {place}")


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

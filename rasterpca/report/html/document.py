"""Fills in the template of report.html, and draws composite.png."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from rasterpca.core.model import Model, component_names
from rasterpca.core.strips import Array
from rasterpca.report.html import figures, labels
from rasterpca.report.html.labels import MANY_BANDS, short_names
from rasterpca.report.html.pictures import Range, embedded, picture, stretch_of
from rasterpca.report.html.views import Comparison, Views, shown_bands
from rasterpca.report.values import Report, decibels

MOST_ROWS = 12
PANEL_SIDE, LARGE_SIDE = 400, 760

_templates = Environment(
    loader=PackageLoader("rasterpca.report.html"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters["percent"] = figures.percent
_templates.filters["number"] = lambda value: format(
    value, "z,.0f" if 1e4 <= abs(value) < 1e10 else "z,.4g"
)


@dataclass(frozen=True)
class Panel:
    image: str
    aspect: float
    title: str
    caption: str

    @classmethod
    def of(cls, image: Image.Image, side: int, title: str, caption: str = "") -> Panel:
        return cls(embedded(image, side), round(image.width / image.height, 4), title, caption)


def write_pictures(
    page: Path,
    png: Path,
    report: Report,
    model: Model,
    views: Views,
    comparison: Comparison | None,
) -> None:
    # The first three components as red, green and blue. Of two, the second is cyan.
    layers = [views.components[min(number, len(views.components) - 1)] for number in range(3)]
    composite = picture(layers, [stretch_of(layer, views.fitted) for layer in layers])
    composite.save(png, compress_level=1)
    spectrum = figures.Spectrum.of(model)
    is_few = len(model.names) <= MANY_BANDS  # and a heat map has room for its numbers
    meanings = labels.meanings(model, MANY_BANDS if is_few else MOST_ROWS)
    context = {
        "report": report,
        "model": model,
        "names": short_names(model.names),
        "composite": Panel.of(composite, LARGE_SIDE, "The first components in colour"),
        "has_fill": not np.isfinite(views.components[0]).all(),
        "enough": model.count(0.99),
        "meanings": meanings,
        "running": model.variance_ratio.cumsum(),
        "scree": figures.scree(model),
        "density": figures.density(model, views),
        "components": _component_panels(model, views, meanings),
        "bands": _band_panels(model, views),
        "comparisons": _comparisons(model, comparison) if comparison else [],
        "curves": [],
        **(_heat_maps(model) if is_few else {"matrix": figures.correlation_image(model)}),
    }
    if not is_few or spectrum.axis.label == "Date":
        context["curves"] = figures.loading_curves(model, spectrum)
    if None not in report.get("noise_std", [None]):
        context["decibels"] = ratios = decibels(report["snr"])
        context["noisy_decibels"] = ratios[report["noise_std"] > 0]
        context["noise"] = figures.noise_curves(spectrum, report["noise_std"], ratios)
    if "fill_error" in report:
        errors = np.array(report["fill_error"], float) / model.moments.std.clip(1e-300)
        context["gaps"] = figures.gap_curves(spectrum, report["missing_share"], errors)
    text = _templates.get_template("report.html").render(context)
    page.write_text(text, encoding="utf-8", errors="replace")


def _heat_maps(model: Model) -> dict[str, Any]:
    loadings = model.eigenvectors
    # MNF's loadings are per unit of noise, and so of any size.
    scale = (np.abs(loadings).max(axis=1, keepdims=True), "z.2g") if model.is_mnf else ()
    return {
        "loadings": figures.heat_cells(loadings, *scale),
        "correlations": figures.heat_cells(figures.correlations(model)),
        "component_names": component_names(len(loadings)),
    }


def _component_panels(model: Model, views: Views, meanings: list[str]) -> list[Panel]:
    names = component_names(min(model.n_components, len(views.components)))
    columns = zip(names, views.components, model.variance_ratio, meanings, strict=False)
    return [
        _grey(layer, stretch_of(layer, views.fitted), f"{name}, {figures.percent(share)}", meaning)
        for name, layer, share, meaning in columns
    ]


def _band_panels(model: Model, views: Views) -> list[Panel]:
    panels, names = [], short_names(model.names)
    for band in shown_bands(len(names)):
        limits = stretch_of(views.bands[band], views.fitted)
        title = str(replace(model.statistics.variables[band], name=names[band]))
        caption = " to ".join(map(_templates.filters["number"], limits))
        panels.append(_grey(views.bands[band], limits, title, caption))
    return panels


def _grey(layer: Array, limits: Range, title: str, caption: str) -> Panel:
    return Panel.of(picture([layer], [limits], lift=True), PANEL_SIDE, title, caption)


def _comparisons(model: Model, found: Comparison) -> list[tuple[str, list[Panel]]]:
    names = [short_names(model.names)[band] for band in found.bands]
    height, width = found.crop.shape[2:]
    crop = f"{width} x {height} pixels from row {found.corner[0]}, column {found.corner[1]}"
    rows = {
        f"The whole scene, with {', '.join(names[:3])} as red, green and blue": found.scene[:, :3],
        f"At full resolution: {crop}": found.crop[:, :3],
        f"The same crop of the noisiest band, {names[3]}": found.crop[:, 3:],
    }
    return [(title, _before_and_after(*layers)) for title, layers in rows.items()]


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

"""The report's charts and heat maps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from rasterpca.core.dates import series_dates
from rasterpca.core.eigen import correlation_of
from rasterpca.core.model import Model, component_names
from rasterpca.core.strips import Array
from rasterpca.core.variables import Variable
from rasterpca.report.html import pictures
from rasterpca.report.html.charts import Axis, Chart, Series
from rasterpca.report.html.labels import MANY_BANDS, short_names
from rasterpca.report.html.layout import HeatMap
from rasterpca.report.html.views import Views, telling_pair
from rasterpca.report.section import percent

MOST_SCREE_POINTS, MOST_CURVES, MOST_MATRIX_PIXELS = 40, 6, 400
DENSITY_SIDE, DENSITY_BINS, ARM_DEVIATIONS = 340, 110, 2
DENSITY_POINTS = 150_000


@dataclass(frozen=True)
class Spectrum:
    """The bands along an axis: of wavelength, of date, or else of their order."""

    axis: Axis
    places: Array

    @classmethod
    def of(cls, model: Model) -> Spectrum:
        return cls.along(model.statistics.variables)

    @classmethod
    def along(cls, variables: Sequence[Variable]) -> Spectrum:
        count, names = len(variables), [one.name for one in variables]
        wavelengths = [one.wavelength for one in variables if one.wavelength]
        if len(set(wavelengths)) == count:
            return cls(Axis.linear("Wavelength, nm", wavelengths), np.array(wavelengths))
        if dates := series_dates(names):
            days = [(day - date(1970, 1, 1)).days for day in dates]
            return cls(Axis.of_days(np.array(days)), np.array(days))
        return cls(Axis.linear("Band", [1, count], least_step=1), np.arange(count) + 1)

    def series(self, values: Array, style: str = "c0") -> Series:
        order = np.argsort(self.places)
        order = order[~np.isnan(values[order])]
        return Series(self.places[order], values[order], style)


def scree(model: Model) -> list[Chart]:
    """Eigenvalues and their running share, with the kept components in colour."""
    kept = model.n_components
    numbers = np.arange(len(model.names)) + 1

    def chart(title: str, y: Axis, values: Array, *behind: Series) -> Chart:
        x = numbers[: len(values)]
        series = [*behind, Series(x, values, "dropped"), Series(x[:kept], values[:kept])]
        return Chart(
            title, Axis.linear("Component", [1, max(len(x), 2)], 1, most_ticks=8), y, series
        )

    values = model.eigenvalues[: max(1, np.count_nonzero(model.eigenvalues))]
    running = 100 * model.variance_ratio.cumsum()[: max(MOST_SCREE_POINTS, min(kept + 5, 60))]
    y = Axis.logarithmic(model.method.eigenvalue, values)
    floor = Series(
        numbers[: len(values)],
        model.noise_floor[: len(values)].clip(max=10.0**y.high),
        "limit floor",
    )
    caption = "The dashed line is the noise floor: the most that noise alone gives."
    return [
        replace(chart("Eigenvalues", y, values, floor), caption=caption),
        chart(
            f"Cumulative share of the {model.method.ranked_by}",
            Axis.linear("%", [*running, 100]),
            running,
        ),
    ]


def shown_loadings(model: Model) -> Array:
    """The loadings to show. After a rotation, these are what each component adds to the bands."""
    return model.eigenvectors if model.method.is_unit_free else model.patterns


def loading_curves(model: Model, spectrum: Spectrum) -> list[Chart]:
    charts = []
    for number, name in enumerate(component_names(min(len(model.names), MOST_CURVES))):
        loadings = shown_loadings(model)[number]
        y = Axis.linear(
            "Amplitude" if model.method.has_mean_field else "Loading", [0, *loadings], most_ticks=5
        )
        zero = Series(np.array([spectrum.axis.low, spectrum.axis.high]), np.zeros(2), "limit")
        series = [zero, spectrum.series(loadings, f"c{number}")]
        title = f"{name}, {percent(model.variance_ratio[number])}"
        charts.append(Chart(title, spectrum.axis, y, series, height=120))
    return charts


def loading_map(model: Model) -> HeatMap:
    loadings, is_unit_free = shown_loadings(model), model.method.is_unit_free
    # Loadings in units of noise do not lie between -1 and 1.
    limit = np.abs(loadings).max(axis=1, keepdims=True) if is_unit_free else 1
    cells = _heat_cells(loadings, limit, "z.2g" if is_unit_free else "z.2f")
    return HeatMap(
        cells, component_names(len(loadings)), short_names(model.statistics.variables), 110
    )


def correlation_map(model: Model) -> HeatMap | Chart:
    """With numbers if the bands are few, and else as an image of evenly spaced bands."""
    count, title = len(model.names), "Correlation between bands"
    moments = model.moments.taking(range(0, count, -(-count // MOST_MATRIX_PIXELS)))
    matrix = correlation_of(moments)[0]
    if count <= MANY_BANDS:
        names = short_names(model.statistics.variables)
        return HeatMap(
            _heat_cells(matrix, 1, "z.2f"), names, names, 38 if count <= 7 else 90, title
        )
    ticks = Axis.linear("", [1, count], least_step=1).ticks
    ticks = {value: text for value, text in ticks.items() if 1 <= value <= count}
    axes = Axis("Band", 0.5, count + 0.5, ticks), Axis("Band", count + 0.5, 0.5, ticks)
    image = pictures.embedded(pictures.as_image(_diverging(matrix)))
    return Chart(title, *axes, [], DENSITY_SIDE, DENSITY_SIDE, image)


def density(model: Model, views: Views) -> Chart:
    """A density plot of two bands, with the first components drawn as lines.

    Both axes have one scale, so that the components of a two-band PCA meet at a right angle.
    """
    pair = telling_pair(model)
    mean, std = model.moments.mean[pair], model.moments.std[pair]
    unit = std if model.analysis.standardize or model.method.is_unit_free else np.full(2, std.max())
    unit = np.where(unit > 0, unit, 1)
    step = int(views.fitted.sum()) // DENSITY_POINTS | 1
    points = np.array([views.bands[band][views.fitted][::step] for band in pair], float)
    points = points[:, np.isfinite(points).all(axis=0)]
    arms = (
        model.patterns[:3, pair] * np.sqrt(model.eigenvalues[:3, None]) * model.band_divisor[pair]
    )
    arms *= ARM_DEVIATIONS
    spread = np.quantile(points[:, ::7], [0.002, 0.998], axis=1) if points.size else [mean]
    extremes = np.vstack([spread, mean + arms, mean - arms])
    middle = (extremes.min(axis=0) + extremes.max(axis=0)) / 2
    reach = 0.53 * ((np.ptp(extremes, axis=0) / unit).max() or 1) * unit
    x, y = (
        Axis.linear(
            short_names(model.statistics.variables)[band],
            [centre - half, centre + half],
            most_ticks=7,
        )
        for band, centre, half in zip(pair, middle, reach, strict=True)
    )
    # Spread each value over its quantisation step, or the bins would show as stripes.
    for values, jitter in zip(points, np.random.default_rng(0).random(points.shape), strict=True):
        steps = np.diff(np.unique(values[:: values.size // 20_000 | 1]))
        values += (steps.min() if steps.size > 10 else 0) * (jitter - 0.5)
    shares = np.array([1 - y.share(points[1]), x.share(points[0])])
    is_inside = ((shares >= 0) & (shares < 1)).all(axis=0)
    rows, columns = (shares[:, is_inside] * DENSITY_BINS).astype(int)
    counts = np.bincount(rows * DENSITY_BINS + columns, minlength=DENSITY_BINS**2)
    ends = np.array([-1, 1])
    series = [
        Series(mean[0] + ends * arm[0], mean[1] + ends * arm[1], f"arm c{number}", f"PC{number}")
        for number, arm in enumerate(arms, 1)
        if np.abs(arm / reach).max() > (0.01 if number < 3 else 0.15)
    ]
    image = pictures.embedded(pictures.density(counts.reshape(DENSITY_BINS, -1)))
    caption = (
        "Darker is denser. The lines are the components as seen in this plane: two standard "
        "deviations either way from the mean."
    )
    return Chart("Where the pixels lie", x, y, series, DENSITY_SIDE, DENSITY_SIDE, image, caption)


def _heat_cells(
    values: Array, limit: Array | float, spec: str
) -> list[list[tuple[str, str, bool]]]:
    shares = values / limit
    return [
        [
            (format(value, spec), f"#{colour.tobytes().hex()}", abs(share) > 0.72)
            for value, share, colour in zip(*row, strict=True)
        ]
        for row in zip(values, shares, _diverging(shares), strict=True)
    ]


def _diverging(values: Array) -> Array:
    return pictures.colours((values + 1) / 2, pictures.DIVERGING)

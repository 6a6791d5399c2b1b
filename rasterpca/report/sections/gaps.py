"""The section on pixels that lack some bands: how they were filled, or that they were dropped."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from rasterpca.core.gaps.fitting import GapFit
from rasterpca.core.gaps.statistics import GapStatistics
from rasterpca.core.gaps.trial import fill_error
from rasterpca.core.model import Model
from rasterpca.core.statistics import Statistics
from rasterpca.core.strips import Array
from rasterpca.core.wording import listed
from rasterpca.report.html.charts import Axis, Chart
from rasterpca.report.html.figures import Spectrum
from rasterpca.report.html.layout import Row
from rasterpca.report.section import Column, Figure, Section, Table
from rasterpca.report.sections.model import band_column

MUCH_DROPPED = 0.2


def gap_section(model: Model, statistics: Statistics) -> Section:
    """`statistics` are those of the input, and so not the model's own if a saved one is applied."""
    if not (gaps := statistics.gaps):
        assert statistics.coverage is not None
        return Section(
            notes=dropped_notes(
                model.names,
                statistics.moments.count,
                statistics.coverage,
                "Add --fill-gaps to use them.",
            )
        )
    fit = statistics.gap_fit if statistics is model.statistics else None
    missing, filler = 1 - gaps.together.diagonal() / gaps.pixels, model.filler
    errors = fill_error(filler, gaps, is_own_fit=fit is not None)
    alike = filler.spreading.correlations[:, 0] if filler.spreading else np.zeros(len(missing))
    values: dict[str, object] = {
        "missing_share": missing,
        "fill_error": [None if np.isnan(error) else error for error in errors.tolist()],
        "residual_correlation": alike,
        "gap_factors": filler.factors.rank if filler.factors else None,
    }
    if fit:
        kind = "exact" if gaps.patterns else "factors" if fit.rank else "sampled and corrected"
        values |= {"gap_fit": kind, "iterations": fit.iterations, "converged": fit.converged}

    def draw() -> Iterator[object]:
        yield (
            "A missing value is predicted from the pixel's other bands; the raster named observed "
            "counts those. Where the prediction's errors are similar at neighbouring pixels, the "
            "errors around a gap are used to correct it. The fill error was measured by hiding "
            "blocks of observed values. At 100 %, a prediction is no better than the band's mean."
        )
        relative = errors / model.moments.std.clip(1e-300)
        yield Row(_curves(Spectrum.of(model), missing, relative))

    columns = [
        band_column(model, "Gaps"),
        Column("Missing", missing, ".2%"),
        Column("Fill error", errors),
        Column("Residual correlation", alike, ".2f"),
        Column("Standard deviation", model.moments.std),
    ]
    return Section("Gaps", [Figure(draw), Table(columns)], values, _gap_notes(model, gaps, fit))


def _gap_notes(model: Model, gaps: GapStatistics, fit: GapFit | None) -> list[str]:
    if not gaps.incomplete:
        return ["No pixel lacks only some bands, so there is no gap to fill."]
    share = gaps.incomplete / gaps.pixels
    notes = [
        f"{100 * share:.3g}% of the pixels lack some bands, which are predicted from the rest."
    ]
    if fit is None:
        return notes
    how = (
        f"the moments of all {len(gaps.patterns.weight):,} patterns of gaps"
        if gaps.patterns
        else f"a sample of {len(gaps.sample.ranks):,} pixels, corrected by a pass over them all"
    )
    end = "converged" if fit.converged else "had not converged"
    notes.append(f"The fit {end} in {fit.iterations} iterations on {how}.")
    if fit.rank:
        notes.append(f"With so many bands and gaps, {fit.rank} factors stand for the covariance.")
    if apart := np.argwhere(np.triu(gaps.together == 0, 1)).tolist():
        pairs = listed((f"{model.names[one]} with {model.names[two]}" for one, two in apart))
        notes.append(f"Never seen together: {pairs}. How they relate is guessed from the others.")
    return notes


def dropped_notes(names: Sequence[str], complete: int, coverage: Array, remedy: str) -> list[str]:
    """A note that names the bands to blame, if many pixels are dropped for lacking some.

    `complete` counts the pixels with every band. `coverage` counts those with any, and then those
    with each band.
    """
    dropped, lacking = coverage[0] - complete, coverage[0] - coverage[1:]
    if dropped <= MUCH_DROPPED * coverage[0]:
        return []
    worst = [n for n in np.argsort(-lacking, kind="stable") if lacking[n] > lacking.max() / 4]
    blamed = listed(f"{names[n]} ({lacking[n] / coverage[0]:.0%})" for n in worst)
    return [
        f"{dropped / coverage[0]:.0%} of the pixels with some valid band are dropped, for lack of "
        f"{blamed}. {remedy}"
    ]


def _curves(spectrum: Spectrum, missing: Array, errors: Array) -> list[Chart]:
    """`errors` are shares of each band's standard deviation."""
    curves = {
        "Missing": 100 * missing,
        "Fill error, as a share of the standard deviation": 100 * errors,
    }
    return [
        Chart(
            title,
            spectrum.axis,
            Axis.linear("%", [0, 1, *values[~np.isnan(values)]]),
            [spectrum.series(values, f"c{n}")],
        )
        for n, (title, values) in enumerate(curves.items())
    ]

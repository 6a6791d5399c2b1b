"""What a report says of pixels that lack some bands."""

from __future__ import annotations

import numpy as np

from rasterpca.core.gaps.fitting import GapFit, fill_error
from rasterpca.core.gaps.statistics import GapStatistics
from rasterpca.core.model import Model
from rasterpca.core.strips import Array
from rasterpca.core.wording import listed
from rasterpca.report.values import Report

MUCH_DROPPED = 0.2


def gap_report(model: Model, gaps: GapStatistics, estimate: GapFit | None) -> Report:
    """There is no `estimate` if the model was made of other pixels."""
    errors = fill_error(model.filler, gaps).tolist()
    report = {
        "missing_share": 1 - gaps.together.diagonal() / gaps.pixels,
        "fill_error": [None if np.isnan(error) else error for error in errors],
    }
    if estimate is None:
        return report
    return report | {
        "gap_fit": "exact" if gaps.patterns else "sampled and corrected",
        "iterations": estimate.iterations,
        "converged": estimate.converged,
    }


def gap_notes(model: Model, gaps: GapStatistics, estimate: GapFit | None) -> list[str]:
    if not gaps.incomplete:
        return ["No pixel lacks only some bands, so there is no gap to fill."]
    share = gaps.incomplete / gaps.pixels
    notes = [
        f"{100 * share:.3g}% of the pixels lack some bands, which are predicted from the rest."
    ]
    if estimate is None:
        return notes
    how = (
        f"the moments of all {len(gaps.patterns.count):,} patterns of gaps"
        if gaps.patterns
        else f"a sample of {gaps.sample.shape[1]:,} pixels, corrected by a pass over them all"
    )
    end = "converged" if estimate.converged else "had not converged"
    notes.append(f"The fit {end} in {estimate.iterations} iterations on {how}.")
    if apart := np.argwhere(np.triu(gaps.together == 0, 1)).tolist():
        pairs = listed((f"{model.names[one]} with {model.names[two]}" for one, two in apart))
        notes.append(f"Never seen together: {pairs}. How they relate is guessed from the others.")
    return notes


def dropped_notes(model: Model, complete: int, coverage: Array) -> list[str]:
    """`coverage` counts the pixels with some valid band, and then those with each band."""
    dropped, lacking = coverage[0] - complete, coverage[0] - coverage[1:]
    if dropped <= MUCH_DROPPED * coverage[0]:
        return []
    worst = [n for n in np.argsort(-lacking, kind="stable") if lacking[n] > lacking.max() / 4]
    blamed = listed(f"{model.names[n]} ({lacking[n] / coverage[0]:.0%})" for n in worst)
    return [
        f"{dropped / coverage[0]:.0%} of the pixels with some valid band are dropped, for lack of "
        f"{blamed}. Add --fill-gaps to use them."
    ]

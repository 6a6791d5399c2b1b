"""rasterpca info"""

from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Annotated

from rasterpca.errors import InputError
from rasterpca.options import COMPONENTS, INPUTS, STANDARDIZE, Analysis, Inputs, Reading
from rasterpca.options.declaration import takes
from rasterpca.options.writing import Writing

if TYPE_CHECKING:
    from rasterpca.report.section import Report

MOST_CHUNKS = 32  # that are read in search of a valid pixel


@dataclass(eq=False)
class InfoOptions(Reading):
    inputs: Annotated[Inputs, INPUTS]
    _: KW_ONLY
    n_components: Annotated[int | float | str | None, COMPONENTS] = None
    standardize: Annotated[bool | None, STANDARDIZE] = None


@takes(InfoOptions)
def info(options: InfoOptions) -> "Report":
    """Show the bands, grid, nodata values and units that would be used.

    It also estimates the size of the output. It writes nothing, and reads only a sample of the
    pixels.

    Returns
    -------
    A dict with the `bands`, their `details`, the grid, the `output_bytes` and the `notes`.

    Examples
    --------
    >>> info("data/b*.tif")["bands"]
    ['b1', 'b2', 'b3', 'b4', 'b5', 'b7']
    """
    from rasterpca.core.model import check_units, checked_components
    from rasterpca.cube.given import plan_inputs
    from rasterpca.inputs.empty import without_empty_bands
    from rasterpca.inputs.sampled_fill import with_sampled_fill
    from rasterpca.jobs.rasters import planned_scores
    from rasterpca.report.section import Report
    from rasterpca.report.sections.inventory import inventory_section

    analysis = Analysis(n_components=options.n_components, standardize=options.standardize)
    planned = plan_inputs(options.inputs, Reading.of(options))
    stack = without_empty_bands(planned.stack, most_chunks=MOST_CHUNKS)
    stack = with_sampled_fill(stack, is_thorough=True)
    checked_components(analysis.n_components, len(stack.bands))
    try:
        check_units(stack.variables, analysis)
    except InputError as error:
        stack = replace(stack, notes=(*stack.notes, error.message))
    size = stack.grid.window.area * planned_scores(stack, analysis, Writing()).most_bytes
    return Report.of([inventory_section(stack, planned.choices, size)])

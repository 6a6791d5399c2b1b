"""The order of the decisions that make a stack."""

from __future__ import annotations

from dataclasses import dataclass, replace

from rasterpca.core.model import check_band_count
from rasterpca.errors import InputError
from rasterpca.inputs.expand import Inputs, expand
from rasterpca.inputs.grids import output_grid
from rasterpca.inputs.masks import user_mask, with_quality
from rasterpca.inputs.names import with_distinct_names
from rasterpca.inputs.notes import Notes
from rasterpca.inputs.opening import Offer, open_loose, open_product
from rasterpca.inputs.selection import Choice
from rasterpca.io.locations import anchored, shown
from rasterpca.io.source import Band, Exclusion, Stack
from rasterpca.options import PathLike, Reading
from rasterpca.products.product import Product


@dataclass(frozen=True)
class Plan:
    """`stack` may still hold empty bands, which can take a pass to find."""

    stack: Stack
    choices: list[Choice]


@dataclass(frozen=True, kw_only=True)
class Intent:
    """What a job will do with its input, where that changes how it is read."""

    among_others: bool = False  # a scene that need not touch the masks
    as_drawing: bool = False  # see `open_loose`
    copies_clouds: bool = False
    fills_gaps: bool = False


PLAIN = Intent()


def plan(inputs: Inputs, reading: Reading, intent: Intent = PLAIN) -> Plan:
    notes: Notes = []
    items = expand(inputs, notes)
    offers = _offers(items, reading, notes, intent.as_drawing)
    offered = [band for offer in offers for band in offer.bands if not band.flagged_bad]
    if not offered:
        raise InputError("Every band is flagged as bad, or is an alpha band. Choose others.")
    check_band_count(len(offered))
    grid = output_grid(offered, reading, notes, intent.among_others)

    bands: list[Band] = []
    clouds: list[Exclusion] = []
    # One date's clouds are gaps that the other dates can fill, however few pixels they leave.
    is_series = intent.fills_gaps and sum(offer.product is not None for offer in offers) > 1
    fate = reading.clouds
    if fate != "fit" and (is_series or intent.copies_clouds):
        fate = "mask" if is_series else "score"
    if fate == "mask" != reading.clouds:
        notes.append("With --fill-gaps, each date's clouds are gaps, despite --clouds score.")
    for offer in offers:
        masked, unfitted = offer.bands, None
        if offer.product:
            masked, unfitted = with_quality(masked, offer.product, fate, grid, notes, is_series)
        bands += masked
        clouds += [unfitted] if unfitted else []

    def mask(path: PathLike | None, limits: str) -> tuple[Exclusion, ...]:
        if not path:
            return ()
        exclusion, kept, touches = user_mask(anchored(path), reading.invert_mask, bands[0], grid)
        if not (touches or reading.invert_mask or intent.among_others):
            raise InputError(f"{shown(path)} does not overlap the input ({grid}). Check its CRS.")
        notes.append(
            f"Limited {limits} to {'all but ' * reading.invert_mask}the {kept} of {shown(path)}."
        )
        return (exclusion,)

    documents = [item.metadata for item in items if isinstance(item, Product)]
    stack = Stack(
        tuple(with_distinct_names(bands)),
        grid,
        reading.resampling,
        excluded=mask(reading.mask, "the fit and the output"),
        unfitted=mask(reading.fit_mask, "the fit"),
        clouds=tuple(clouds),
        other_files=(*documents, *map(anchored, filter(None, (reading.mask, reading.fit_mask)))),
        notes=tuple(dict.fromkeys(notes)),
    )
    stack = stack.without([n for n, band in enumerate(bands) if band.flagged_bad])
    return Plan(stack, list(dict.fromkeys(one for offer in offers for one in offer.choices)))


def _offers(
    items: list[Product | str], reading: Reading, notes: Notes, as_drawing: bool
) -> list[Offer]:
    """Loose files are opened together. Beside a product they are taken whole, in their place."""
    paths = [item for item in items if isinstance(item, str)]
    if len(paths) == len(items):
        return [open_loose(paths, reading, notes, as_drawing)]
    loose = open_loose(paths, replace(reading, bands=None), notes).bands if paths else []
    return [
        open_product(item, reading, notes)
        if isinstance(item, Product)
        else Offer(
            list({band.index: band for band in loose if band.raster.path == item}.values()), []
        )
        for item in items
    ]

"""What each file in `sensors/` defines."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from rasterpca.inputs.products.codes import QualityKind
from rasterpca.inputs.products.container import Container, Member
from rasterpca.inputs.products.product import Product, SensorBand
from rasterpca.io.read.source import Band

Json = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Sensor:
    """All that is particular to one sensor. Patterns are regular expressions, in any case.

    metadata, read
        The pattern of the file that marks a product, and the reader of that file. The pattern's
        group `product` tells the products in one folder apart.
    gather
        Takes the paths that were given. Yields each product that some of them lie inside, with
        those paths.
    metadata_example
        If set, a note on loose bands beside such a file suggests reading the product.
    quality
        The kinds of QA layer that it has.
    ancillary
        The pattern of its other layers that are not measurements.
    ancillary_beside
        Two patterns. The first matches layers with ambiguous names, such as AOT. They count as
        ancillary only beside a band that the second matches.
    item_bands, complete_item
        The bands of a STAC item, or none if it is of another sensor; and the item's product with
        what catalogues leave out or get wrong.
    complete_loose
        Takes all the bands that no metadata describes, and a list of notes to add to. Returns
        them, with its own corrected.
    """

    name: str
    metadata: str = "(?!)"
    read: Callable[[Container, Member], Product] | None = None
    gather: Callable[[list[str]], Iterable[tuple[Product, list[str]]]] = lambda paths: ()
    metadata_example: str = ""
    quality: tuple[QualityKind, ...] = ()
    ancillary: str = "(?!)"
    ancillary_beside: tuple[str, str] = "(?!)", "(?!)"
    item_bands: Callable[[Json], Sequence[SensorBand]] = lambda item: ()
    complete_item: Callable[[Product, Json], Product] = lambda product, item: product
    complete_loose: Callable[[list[Band], list[str]], list[Band]] = lambda bands, notes: bands


def platform_of(item: Json) -> str:
    """All that a STAC item says of its satellite and instrument, under old keys and new."""
    keys = "platform", "constellation", "instruments", "eo:platform", "eo:instrument"
    return " ".join(str(item["properties"].get(key)) for key in keys)

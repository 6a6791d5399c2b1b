"""The section on objects: their number, and the largest of them."""

from __future__ import annotations

import numpy as np

from rasterpca.analysis.objects.finding import FoundObjects
from rasterpca.io.geojson import records
from rasterpca.report.section import Column, Section, Table

MOST_LISTED = 10


def object_section(found: FoundObjects) -> Section:
    count, unit = len(found.columns["id"]), found.ground.unit
    rows = np.argsort(-found.columns["area"], kind="stable")[:MOST_LISTED]
    largest = {name: values[rows] for name, values in found.columns.items()}
    specs = {"id": "d", "x": ".8g", "y": ".8g", "area": "", "major_axis": ",.7g"}
    specs |= {"minor_axis": ",.7g", "elongation": ".2f", "azimuth": ".1f"}
    some = f"; the {len(rows)} largest are" if count > len(rows) else ""
    blocks: list[str | Table] = [
        f"{count:,} object{'' if count == 1 else 's'}, with sizes in {unit}{some}"
    ]
    if count:
        blocks.append(Table([Column(key, largest[key], spec) for key, spec in specs.items()]))
    values = {"n_objects": count, "unit": unit, "largest": list(records(largest))}
    return Section("Objects", blocks, values, found.notes)

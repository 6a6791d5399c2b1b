"""A job that reads two dates on one grid, and writes one result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from rasterpca.core.reduction import NO_MARGIN, Margin
from rasterpca.core.summary import Summary
from rasterpca.cube.open import CHUNK_FOOTPRINT
from rasterpca.cube.pixels import FileScene
from rasterpca.cube.write import Output
from rasterpca.engine.budget import Budget
from rasterpca.engine.cluster import client_of
from rasterpca.io.read.reader import Reader, chunk_for
from rasterpca.io.read.scratch import Scratch
from rasterpca.io.read.source import Stack
from rasterpca.io.write.geotiff import File
from rasterpca.jobs.job import Job


@dataclass
class PairJob(Job):
    def open_pair(self, before: Stack, after: Stack) -> list[FileScene]:
        both = replace(before, bands=before.bands + after.bands)
        chunk, scratch = chunk_for(both), None
        if client_of(self.resources) is None:
            scratch = Scratch.beside_output(self.stage, self._disk_bytes[1], 2)
        size = len(both.bands) * chunk[0] * chunk[1] * 4
        spare = Budget.of(self.resources).spare_bytes(CHUNK_FOOTPRINT * size) // 2
        self.scenes = [FileScene(Reader(one, chunk, spare, scratch)) for one in (before, after)]
        for scene in self.scenes:
            scene.reader.blocks.expect_overlap()
        return self.scenes

    def write(
        self, outputs_of: Callable[[FileScene], Sequence[Output]], margin: Margin = NO_MARGIN
    ) -> tuple[list[list[File]], list[Summary]]:
        both, self.scenes = self.scenes, self.scenes[:1]
        found = super().write(outputs_of, margin)
        self.scenes = both
        return found

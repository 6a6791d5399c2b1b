"""The options that say how rasters are stored."""

from dataclasses import dataclass
from typing import Annotated, Literal

from rasterpca.options.declaration import Option, Options

DataType = Literal["float32", "float64", "input"]
Compression = Literal["deflate", "zstd"]


@dataclass(kw_only=True, eq=False)
class Writing(Options, title="Output"):
    """How rasters are stored."""

    compress: Annotated[
        Compression | None, Option("Compress the rasters. It is slower, and floats shrink little.")
    ] = None
    dtype: Annotated[
        DataType | None,
        Option("The rasters' type. input gives rebuilt bands the type, scale and fill they had."),
    ] = None
    cog: Annotated[bool, Option("Write cloud-optimised GeoTIFFs, with overviews.")] = False

    def float_type(self, natural: str) -> str:
        """The type in which to compute what would naturally be of the type `natural`."""
        return natural if self.dtype in (None, "input") else str(self.dtype)

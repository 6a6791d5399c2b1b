"""The options that say how rasters are stored."""

from dataclasses import dataclass
from typing import Annotated, Literal

from rasterpca.errors import OptionError
from rasterpca.options.declaration import Option, Options

DataType = Literal["float32", "float64", "input"]
Compression = Literal["deflate", "zstd"]
Format = Literal["gtiff", "zarr"]


@dataclass(kw_only=True, eq=False)
class Writing(Options, title="Output"):
    """How rasters are stored."""

    compress: Annotated[
        Compression | None,
        Option("Compress the rasters. This is slower, and floating-point data shrink little."),
    ] = None
    dtype: Annotated[
        DataType | None,
        Option(
            "The data type of the rasters, normally float32. input gives denoised or "
            "reconstructed bands the type, scale and nodata value of the input."
        ),
    ] = None
    cog: Annotated[bool, Option("Write cloud-optimised GeoTIFFs, with overviews.")] = False
    format: Annotated[
        Format,
        Option(
            "gtiff (the default) writes GeoTIFFs. zarr writes each raster as a .zarr folder, "
            "which a cluster's workers can write in parallel."
        ),
    ] = "gtiff"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cog and self.format == "zarr":
            raise OptionError("--cog is a kind of GeoTIFF. Leave out --cog or --format zarr.")

    def file_name(self, name: str) -> str:
        """What a raster that is called `name` as a GeoTIFF is called in this format."""
        is_renamed = self.format == "zarr" and name.endswith(".tif")
        return name.removesuffix(".tif") + ".zarr" if is_renamed else name

    def float_type(self, natural: str) -> str:
        """The type in which to compute what would naturally be of the type `natural`."""
        return natural if self.dtype in (None, "input") else str(self.dtype)

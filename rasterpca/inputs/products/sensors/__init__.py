"""The known sensors. Each has one file here, which defines `SENSOR`."""

from importlib import import_module

from rasterpca.inputs.products.sensor import Sensor

# A sensor that builds on another comes after it, and is asked first about a STAC item.
FILES = ("landsat", "sentinel2", "hls", "dea", "modis", "alphaearth", "planetscope")
SENSORS: list[Sensor] = [import_module(f"{__name__}.{name}").SENSOR for name in FILES]

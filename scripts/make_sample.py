"""Make data/b1.tif ... b7.tif from L7_ETMs.tif, which Debian's package r-cran-stars ships.

apt-get download r-cran-stars && dpkg -x r-cran-stars_*.deb stars
python scripts/make_sample.py stars/usr/lib/R/site-library/stars/tif/L7_ETMs.tif
"""

import argparse
from pathlib import Path

import rasterio

ETM_BANDS = (1, 2, 3, 4, 5, 7)
DATA = Path(__file__).parent.parent / "data"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", type=Path, help="the path of L7_ETMs.tif")
    with rasterio.open(parser.parse_args().source) as source:
        profile = {key: source.profile[key] for key in ("height", "width", "crs", "transform")}
        profile |= {"count": 1, "dtype": "uint8", "compress": "deflate", "predictor": 2}
        for number, pixels in zip(ETM_BANDS, source.read(), strict=True):
            with rasterio.open(DATA / f"b{number}.tif", "w", "GTiff", **profile) as band:
                band.write(pixels, 1)


if __name__ == "__main__":
    main()

"""The README's three library calls, for the benchmark to time.

python scripts/benchmark/library.py -k K INPUT... -o FOLDER
"""

import sys
from pathlib import Path

import rasterpca

if __name__ == "__main__":
    _, k, *inputs, _, folder = sys.argv[1:]
    cube = rasterpca.open_bands(inputs)
    scores = rasterpca.PCA(int(k)).fit_transform(cube)
    rasterpca.write_raster(scores, Path(folder, "pcs.tif"))

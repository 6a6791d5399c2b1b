"""Score change or anomaly detection against labels: 1 for a hit, 0 for none, nodata for unknown.

python scripts/detection_quality.py LABELS.tif BEFORE AFTER
python scripts/detection_quality.py LABELS.tif CUBE
"""

import sys
import tempfile

import numpy as np
import rasterio
from sklearn.metrics import cohen_kappa_score, roc_auc_score

import rasterpca


def read(path: object) -> np.ndarray:
    with rasterio.open(path) as file:
        return file.read(1, masked=True)


def main(labels_path: str, *inputs: str) -> None:
    labels = read(labels_path)
    known = ~np.ma.getmaskarray(labels)
    with tempfile.TemporaryDirectory() as folder:
        if len(inputs) == 2:
            files = rasterpca.change(*inputs, folder, plots=False).files
            magnitude, changed = (read(path).filled(0)[known] for path in files[:2])
            auc = roc_auc_score(labels[known], magnitude)
            print(f"AUC {auc:.3f}, kappa {cohen_kappa_score(labels[known], changed):.3f}")
            return
        for detector in ("local", "rx"):
            result = rasterpca.anomalies(inputs, folder, detector=detector, overwrite=True)
            score = read(result.files[0]).filled(0)[known]
            print(f"{detector}: AUC {roc_auc_score(labels[known], score):.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])

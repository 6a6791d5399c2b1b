"""Add known noise to clean rasters, and see how much of it each method takes out.

    python scripts/denoising_quality.py "data/b*.tif" [SCENE...] [--levels 0.1 0.25]

A scene is whatever `rasterpca.open_bands` takes, and must fit in memory. Gains are in dB of squared
error over the noisy input. Top-k and MNF are given their best k; `denoise` is told nothing.
"""

from __future__ import annotations

import argparse

import numpy as np

import rasterpca

NOISE_RANGE = (0.4, 1.6)  # each band's deviation, as a multiple of the level


def best_truncation(clean: np.ndarray, noisy: np.ndarray, method: str) -> tuple[float, int]:
    """The least mean squared error of any top-k reconstruction, and its k."""
    pca = rasterpca.PCA(method=method).fit(noisy)
    errors = [
        np.nanmean((pca.reconstruct(noisy, k) - clean) ** 2) for k in range(1, len(clean) + 1)
    ]
    return min(errors), int(np.argmin(errors)) + 1


def row(scene: str, clean: np.ndarray, level: float, seed: int) -> list[str]:
    rng = np.random.default_rng(seed)
    typical = np.nanstd(clean, axis=(1, 2)).mean()
    deviations = level * typical * rng.uniform(*NOISE_RANGE, len(clean))
    noisy = clean + deviations[:, None, None] * rng.standard_normal(clean.shape)

    def gain(error: float) -> float:
        return 10 * np.log10(np.nanmean((noisy - clean) ** 2) / error)

    truncations = [best_truncation(clean, noisy, method) for method in ("pca", "mnf")]
    ours = gain(np.nanmean((rasterpca.denoise(noisy) - clean) ** 2))
    return [
        f"{scene}, {len(clean)} bands",
        f"{level:g}",
        *(f"{gain(error):z.1f} (k = {k})" for error, k in truncations),
        f"{ours:z.1f}",
        f"{ours - gain(truncations[0][0]):z.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scenes", nargs="+", help="rasters, products or quoted globs")
    parser.add_argument(
        "--levels",
        nargs="+",
        type=float,
        default=[0.25],
        help="the noise, as a share of the mean band deviation",
    )
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print("| Scene | Level | Best top-k | Best MNF | denoise | Lead over top-k |")
    print("|---|---|---|---|---|---|")
    for scene in arguments.scenes:
        clean = rasterpca.open_bands(scene).values.astype(float)
        clean[:, np.isnan(clean).any(axis=0)] = np.nan
        for level in arguments.levels:
            print(f"| {' | '.join(row(scene, clean, level, arguments.seed))} |", flush=True)


if __name__ == "__main__":
    main()

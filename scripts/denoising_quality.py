"""Add each kind of noise to clean rasters, and see how much of it each method takes out.

    python scripts/denoising_quality.py "data/b*.tif" [SCENE...] [--level 0.1] [--hyde]

A scene is whatever `rasterpca.open_bands` takes, and must fit in memory. Gains are in dB of squared
error over the noisy input. Top-k is given its best k; `denoise` is told nothing.
"""

from __future__ import annotations

import argparse

import numpy as np
from scipy.ndimage import gaussian_filter

import rasterpca

KINDS = ("white", "stripes", "oblique stripes", "spikes", "shot", "resampled", "between bands")
NOISE_RANGE = (0.5, 1.5)  # each band's deviation, as a multiple of the level
STRIPE_SIZE, STRIPE_ANGLE, SPIKE_SHARE = 2, np.radians(12), 0.005
MOST_COMPONENTS = 30


def with_noise(clean: np.ndarray, kind: str, level: float, seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    typical = level * np.nanstd(clean, axis=(1, 2)).mean()
    deviations = typical * rng.uniform(*NOISE_RANGE, len(clean))[:, None, None]
    noise = rng.standard_normal(clean.shape)
    if kind in ("resampled", "between bands"):
        noise = gaussian_filter(noise, (0, 0.8, 0.8) if kind == "resampled" else (1, 0, 0))
        noise /= noise.std()
    if kind == "shot":
        light = clean - np.nanmin(clean, axis=(1, 2), keepdims=True)
        noise *= np.sqrt(0.05 + 0.95 * light / np.nanmean(light, axis=(1, 2), keepdims=True))
    noisy = clean + deviations * noise
    if "stripes" in kind:
        angle, (y, x) = STRIPE_ANGLE * ("oblique" in kind), np.indices(clean.shape[1:])
        lines = (x * np.cos(angle) + y * np.sin(angle)).astype(int)
        for band in noisy[::3]:
            band += STRIPE_SIZE * typical * rng.standard_normal(lines.max() + 1)[lines]
    if kind == "spikes":
        is_hit = (rng.random(clean.shape) < SPIKE_SHARE) & np.isfinite(clean)
        noisy[is_hit] = rng.choice([np.nanmin(clean), np.nanmax(clean)], is_hit.sum())
    return noisy


def hyde_results(noisy: np.ndarray) -> list[np.ndarray]:
    """The results of HyDe's two methods that need no settings. They cannot take nodata."""
    import hyde
    import torch

    image = torch.tensor(noisy.transpose(1, 2, 0), dtype=torch.float32)
    methods = hyde.HyRes(), hyde.HyMiNoR()
    return [method(image.clone()).numpy().transpose(2, 0, 1) for method in methods]


def gains(clean: np.ndarray, noisy: np.ndarray, with_hyde: bool) -> list[float]:
    def gain(result: np.ndarray) -> float:
        return 10 * np.log10(np.nanmean((noisy - clean) ** 2) / np.nanmean((result - clean) ** 2))

    pca = rasterpca.PCA(standardize=False, nodata="none").fit(noisy)
    counts = range(1, min(len(clean), MOST_COMPONENTS) + 1)
    found = [gain(rasterpca.denoise(noisy, nodata="none"))]
    found.append(max(gain(pca.reconstruct(noisy, k)) for k in counts))
    return [*found, max(map(gain, hyde_results(noisy)))] if with_hyde else found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scenes", nargs="+", help="rasters, products or quoted globs")
    parser.add_argument(
        "--level", type=float, default=0.1, help="the noise, as a share of the mean band deviation"
    )
    parser.add_argument("--hyde", action="store_true", help="also score hyde-images")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print(f"Each cell: denoise / best top-k{' / HyDe' if arguments.hyde else ''}\n")
    print(f"| Scene | {' | '.join(KINDS)} |\n{'|---' * (len(KINDS) + 1)}|")
    for scene in arguments.scenes:
        clean = rasterpca.open_bands(scene).values.astype(float)
        clean[:, np.isnan(clean).any(axis=0)] = np.nan
        cubes = (with_noise(clean, kind, arguments.level, arguments.seed) for kind in KINDS)
        cells = (gains(clean, noisy, arguments.hyde) for noisy in cubes)
        row = " | ".join(" / ".join(f"{gain:z.1f}" for gain in cell) for cell in cells)
        print(f"| {scene}, {len(clean)} bands | {row} |", flush=True)


if __name__ == "__main__":
    main()

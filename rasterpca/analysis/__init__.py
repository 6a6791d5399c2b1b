"""Cubes in, cubes and models out: the fit, the estimator, denoising and objects."""

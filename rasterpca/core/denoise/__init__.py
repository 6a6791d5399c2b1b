"""Measuring noise and filtering it out. docs/denoising.md describes the method."""

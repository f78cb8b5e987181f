"""Bundles, sampling and the pipeline."""

"""Timings beside their baselines."""

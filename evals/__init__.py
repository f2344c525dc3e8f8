"""Benchmarks against a plain baseline and against peers."""

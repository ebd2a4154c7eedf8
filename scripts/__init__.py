"""Benchmarks, checks against reference implementations, and fixture makers. Run them with scripts/run."""

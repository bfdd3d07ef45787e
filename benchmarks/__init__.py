"""Benchmarks beside the peers; run ``python -m benchmarks FOLDER``."""

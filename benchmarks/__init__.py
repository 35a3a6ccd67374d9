"""The measurements behind docs/results. Run each from the repository's root: python -m benchmarks.<name> --help."""

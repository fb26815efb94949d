"""Every figure in docs/benchmarks.md. Run all with `make bench`, or `python -m benchmarks.NAME`."""

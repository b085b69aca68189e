"""Side-by-side benchmarks. The method and the figures are in docs/performance.md."""

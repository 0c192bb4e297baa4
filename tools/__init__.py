"""For developers: the demo, packaging and the benchmark. `tools/dev` runs them."""

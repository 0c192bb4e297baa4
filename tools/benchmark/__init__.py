"""The benchmark: seeded workloads, and each contender in a process of its own."""

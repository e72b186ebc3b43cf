"""Benchmarks other than the generated fill cases. Each workload yields the rows of one table."""

from workloads import distributions, fills, fused_ops, portable_mode, sampling

WORKLOADS = (
    *fills.WORKLOADS,
    *distributions.WORKLOADS,
    *portable_mode.WORKLOADS,
    *fused_ops.WORKLOADS,
    *sampling.WORKLOADS,
)

"""Workloads of invited annotators: quotas, limits, overlap and reassignment."""

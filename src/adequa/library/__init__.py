"""The public functions and their results, which `adequa` imports on first use."""

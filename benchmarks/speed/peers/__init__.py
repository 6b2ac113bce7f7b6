"""Adapters for the tools that adequa is compared with, each run in its own Python environment."""

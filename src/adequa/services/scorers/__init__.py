"""Automatic scorers of translations: metrics, an LLM judge and plugins."""

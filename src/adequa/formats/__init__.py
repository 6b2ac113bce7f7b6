"""Readers and writers of adequa's input and output file formats."""

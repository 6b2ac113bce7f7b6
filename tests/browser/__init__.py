"""Tests in a real browser. Being a package lets them share one Chromium, and close it afterwards."""

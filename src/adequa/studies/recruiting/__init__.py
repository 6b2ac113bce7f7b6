"""Recruiting and paying participants, on Prolific or through a link from any other marketplace."""

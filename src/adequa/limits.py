"""The documented size and rate limits. Each is far above normal use, and larger input is rejected early."""

from typing import NamedTuple

# Files that adequa reads.
MAX_FILE_BYTES = 2 * 1024**3
MAX_SETTINGS_BYTES = 10 * 1024**2
MAX_WORKBOOK_BYTES = 512 * 1024**2  # uncompressed
MAX_UNPACKING_BYTES = 2 * 1024**3  # of memory, for a workbook or a Parquet file
MAX_UNPACKING_SECONDS = 120
MAX_CELLS = 200_000_000
MAX_SHEET_CELLS = 25_000_000  # from A1 to the last cell, blank or not
MAX_COLUMNS = 2_000
MAX_NESTING = 32
MAX_TEXT_CHARS = 20_000
MAX_ID_CHARS = 500
MAX_CRITERIA = 100
MAX_GLOSSARY_TERMS = 100_000

# The server.
MAX_UPLOAD_BYTES = 200 * 1024**2
MAX_REQUEST_BYTES = 2 * 1024**2
MAX_HEADER_BYTES = 1024**2
MAX_FORM_PARTS = 10_000  # files, and as many other fields
MAX_FIELD_BYTES = 10 * 1024**2
MAX_INVITATIONS = 5_000  # per request


class RateLimit(NamedTuple):
    """The burst capacity and the refill rate per minute of a token bucket."""

    burst_size: int
    per_minute: int


# Per IP address, which many participants may share.
REQUEST_RATE = RateLimit(10_000, 18_000)
STATIC_FILE_RATE = RateLimit(100_000, 60_000)  # each page requests several
JOIN_RATE = RateLimit(1_000, 30)  # per study
REJECTED_JOIN_RATE = RateLimit(100, 10)
PASSWORD_ATTEMPT_RATE = RateLimit(100, 30)
CHAT_CHAR_RATE_PER_ADDRESS = RateLimit(200_000, 100_000)

# Per chat participant. Characters are limited because engines bill by character.
CHAT_CONNECTION_RATE = RateLimit(60, 60)
CHAT_ACTION_RATE = RateLimit(40, 240)
CHAT_CHAR_RATE = RateLimit(10_000, 1_200)

"""Pure statistics: no file, database or network."""

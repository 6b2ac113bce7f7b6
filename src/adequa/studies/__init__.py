"""Studies: their settings, participant sessions, storage, and one subpackage per kind of study."""

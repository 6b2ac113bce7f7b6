"""Projects, which share studies among members."""

"""The application layer: requester operations that the command line and the web routes share.

A function takes parsed arguments and returns a frozen dataclass, whose fields are the keys of the command's
`--json` output. An operation that is a single call into `studies` has no wrapper here.
"""

"""RFL-TV and its relatives."""

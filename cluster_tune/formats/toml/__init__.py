"""Our own job files, and the same keys from Python."""

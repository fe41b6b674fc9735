"""Memory, threads, vectors and rows."""

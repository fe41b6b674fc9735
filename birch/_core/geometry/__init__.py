"""What an entry is, and how rows and entries are compared and merged."""

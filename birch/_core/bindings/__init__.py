"""The core as Python and C call it."""

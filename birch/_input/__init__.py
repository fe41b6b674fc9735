"""From the containers that users hold to checked chunks of rows."""

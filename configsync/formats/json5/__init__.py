"""JSON with comments and trailing commas, and JSON5."""

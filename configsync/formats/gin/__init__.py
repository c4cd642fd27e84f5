"""Gin configs. Gin's own parser imports the modules that a file names, so it is never used."""

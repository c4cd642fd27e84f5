"""Configs that are Python files. They are parsed, and never run."""

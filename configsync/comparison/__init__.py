"""Two configs, compared under a rules file, and the edits that would make them agree."""

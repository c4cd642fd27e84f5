"""The run table: config values and results as columns, to filter, sort and group."""

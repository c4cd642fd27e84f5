"""What the overview and the Compare page share: the table of results, and its dialogs."""

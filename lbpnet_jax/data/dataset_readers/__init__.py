"""One reader for each public data set or export format whose files are read in place."""

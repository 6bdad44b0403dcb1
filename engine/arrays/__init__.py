"""Raw microarray files, and the way from their intensities to an expression table."""

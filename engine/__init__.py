"""Studies, strategies, validation and results: everything between the files and the kernels."""

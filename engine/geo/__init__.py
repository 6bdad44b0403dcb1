"""Downloads from NCBI's Gene Expression Omnibus."""

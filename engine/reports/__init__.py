"""Results put into words and small tables, for the terminal and for report.html."""

"""What a command returns, and how it is written to a folder."""

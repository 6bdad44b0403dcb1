"""The figures of the reports. matplotlib is imported only when one is drawn."""

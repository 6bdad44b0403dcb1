"""The three steps of the robust multi-array average: background, quantiles and median polish."""

# R's side of tests/reference/affy.py. Each call prints one CSV table.
#   Rscript affy.R versions | rma CDF CEL... | table CSV
suppressMessages({
  library(affy)
  library(makecdfenv)
  library(preprocessCore)
})
arguments <- commandArgs(trailingOnly = TRUE)

if (arguments[1] == "versions") {
  packages <- c("base", "affy", "affyio", "makecdfenv", "preprocessCore")
  write.csv(data.frame(version = sapply(packages, function(name) format(packageVersion(name)))))
} else if (arguments[1] == "rma") {
  layout <- make.cdf.env(basename(arguments[2]), dirname(arguments[2]), verbose = FALSE)
  arrays <- ReadAffy(filenames = arguments[-(1:2)], cdfname = "layout")
  write.csv(exprs(rma(arrays, verbose = FALSE)))
} else {
  intensities <- as.matrix(read.csv(arguments[2]))
  write.csv(log2(normalize.quantiles(rma.background.correct(intensities))))
}

# The order in which genes enter glmnet's path, on penalties that fall by 7% a step.
#
#   Rscript glmnet.R TABLE.csv FAMILY STEPS
#
# TABLE.csv has the columns weight, y, event, stratum and then the genes. Prints the versions of R and glmnet, then for
# each gene that entered: its column from 0, its first penalty, and its coefficients at the last penalty.
suppressMessages(library(glmnet))
arguments <- commandArgs(trailingOnly = TRUE)
table <- as.matrix(read.csv(arguments[1], header = FALSE))
table <- table[table[, 1] > 0, ]
family <- arguments[2]
y <- if (family == "cox") stratifySurv(survival::Surv(table[, 2], table[, 3]), table[, 4]) else table[, 2]

glmnet.control(fdev = 0, devmax = 1, epsnr = 1e-12, mxitnr = 1000)
fit <- function(...) {
  glmnet(table[, -(1:4)], y, family, table[, 1], standardize = FALSE, type.multinomial = "grouped",
         thresh = 1e-20, maxit = 1e8, ...)
}
penalties <- fit(nlambda = 3, lambda.min.ratio = 0.9)$lambda[1] * 0.93^(1:as.integer(arguments[3]))
beta <- fit(lambda = penalties)$beta
beta <- lapply(if (is.list(beta)) beta else list(beta), as.matrix)
sizes <- sqrt(Reduce(`+`, lapply(beta, `^`, 2)))

genes <- which(rowSums(sizes) > 0)
first <- apply(sizes[genes, ] > 0, 1, which.max)
last <- sapply(beta, function(b) b[genes, ncol(b)])
cat(as.character(getRversion()), as.character(packageVersion("glmnet")), "\n")
rows <- cbind(genes - 1, penalties[first], last)[order(first, -sizes[cbind(genes, first)]), ]
write.table(rows, row.names = FALSE, col.names = FALSE)

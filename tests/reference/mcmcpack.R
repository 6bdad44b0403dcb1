# One fold of the probit method in R alone, with MCMCpack's Gibbs sampler under the N(0, 5^2) priors.
#
#   Rscript mcmcpack.R TABLE.csv SIZE ITERATIONS
#
# TABLE.csv has the columns label, held_out and then the genes. Prints the versions of R and MCMCpack, then each
# held-out sample's posterior mean of Phi, its Monte Carlo error, and the ends of its 95% credible interval.
suppressMessages(library(MCMCpack))
arguments <- commandArgs(trailingOnly = TRUE)
table <- as.matrix(read.csv(arguments[1], header = FALSE))
size <- as.integer(arguments[2])
iterations <- as.integer(arguments[3])

held_out <- table[, 2] == 1
y <- table[!held_out, 1]
train <- table[!held_out, -(1:2)]
strength <- apply(train, 2, function(x) abs(t.test(x[y == 1], x[y == 0], var.equal = TRUE)$statistic))
genes <- order(-strength)[1:size]
pca <- prcomp(train[, genes, drop = FALSE])
components <- 1:min(size, 2)
scores <- function(x) {
  scale(predict(pca, x[, genes, drop = FALSE])[, components, drop = FALSE], FALSE, pca$sdev[components])
}

z <- scores(train)
draws <- MCMCprobit(y ~ z, b0 = 0, B0 = 1 / 25, beta.start = 0, seed = 1,
                    burnin = iterations %/% 100, mcmc = iterations, thin = iterations %/% 200000)
p <- pnorm(as.matrix(draws) %*% t(cbind(1, scores(table[held_out, -(1:2)]))))
batch_means <- apply(p, 2, function(x) colMeans(matrix(x, ncol = 100)))

cat(as.character(getRversion()), as.character(packageVersion("MCMCpack")), "\n")
ends <- apply(p, 2, quantile, c(0.025, 0.975))
write.table(rbind(colMeans(p), apply(batch_means, 2, sd) / 10, ends), row.names = FALSE, col.names = FALSE)

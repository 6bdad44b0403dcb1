# R's side of tests/reference/survival.py. Reads the folder that it wrote, and prints JSON.
#   Rscript survival.R FOLDER HORIZON DESIGN...
suppressMessages({
  library(jsonlite)
  library(metafor)
  library(survival)
})
arguments <- commandArgs(trailingOnly = TRUE)
horizon <- as.numeric(arguments[2])
cox <- function(terms, data, ...) {
  formula <- reformulate(c("1", terms), quote(Surv(time, event)))
  coxph(formula, data, control = coxph.control(eps = 1e-12, toler.chol = 1e-14, iter.max = 50), ...)
}
whole <- function(fit) list(coefficients = unname(coef(fit)), se = unname(sqrt(diag(vcov(fit)))), loglik = fit$loglik[2])
per_deviation <- function(data, gene, others = NULL) {
  unname(coef(summary(cox(c(sprintf("scale(%s)", gene), others), data)))[1, c(1, 3, 5)])
}

# For each gene, on its own samples: the coefficient, its error, and Wald's and the likelihood ratio's p.
gene_tests <- function(data, others) {
  do.call(rbind, lapply(grep("^G[0-9]", names(data), value = TRUE), function(gene) {
    own <- data[!is.na(data[[gene]]), ]
    fit <- cox(c(gene, others), own)
    gain <- 2 * (fit$loglik[2] - tail(cox(others, own)$loglik, 1))
    row <- coef(summary(fit))[1, ]
    data.frame(coefficient = row[[1]], se = row[[3]], wald_p = row[[5]], p = pchisq(gain, 1, lower.tail = FALSE))
  }))
}

# Uno's estimator, pair by pair. Censorings are moved just after the events that they tie with.
horizon_auc <- function(data) {
  censoring <- survfit(Surv(time + 1e-7 * (1 - event), 1 - event) ~ 1, data, timefix = FALSE)
  cases <- subset(data, event == 1 & time <= horizon)
  weights <- 1 / stepfun(censoring$time, c(1, censoring$surv))(cases$time)
  weighted.mean(rowMeans(sign(outer(cases$G2, data$G2[data$time > horizon], "-")) + 1) / 2, weights)
}

results <- function(design) {
  data <- read.csv(file.path(arguments[1], paste0(design, ".csv")))
  curve <- survfit(Surv(time, event) ~ 1, data)
  tested <- function(formula) with(survdiff(formula, data), list(chi_squared = chisq, expected = rowSums(cbind(exp))))
  cohorts <- t(sapply(unname(split(data, data$cohort)), per_deviation, "G0"))
  pooled <- function(test) {
    with(rma(cohorts[, 1], sei = cohorts[, 2], method = "DL", test = test), c(beta, ci.lb, ci.ub, pval, tau2, I2 / 100))
  }
  list(
    concordance = concordance(Surv(time, event) ~ G2, data, reverse = TRUE)$concordance,
    comparable = sum(concordance(Surv(time, event) ~ G2, data)$count[1:3]),
    weighted_concordance = concordance(Surv(time, event) ~ G2, data, weights = weight, reverse = TRUE)$concordance,
    martingale = unname(residuals(cox(NULL, data, ties = "breslow")))[1:20],
    cox = whole(cox(c("G0", "G3", "age", "strata(cohort)"), data)),
    ridge = unname(coef(cox(c("ridge(G0, G1, age, theta = 7, scale = FALSE)", "strata(cohort)"), data))),
    genes = gene_tests(data, "strata(cohort)"),
    adjusted_genes = gene_tests(data, c("age", "sex", "strata(cohort)")),
    curve = with(curve, list(
      times = time, at_risk = n.risk, events = n.event, censored = n.censor, survival = surv, low = lower, high = upper
    )),
    median = unname(unlist(quantile(curve, 0.5))),
    at_horizon = with(summary(curve, horizon), c(surv, lower, upper, n.risk)),
    log_rank = tested(Surv(time, event) ~ third),
    stratified_log_rank = tested(Surv(time, event) ~ third + strata(cohort)),
    cohorts = cohorts,
    adjusted_ratio = per_deviation(data, "G0", c("age", "strata(sex)")),
    dersimonian_laird = pooled("z"),
    hartung_knapp = pooled("knha"),
    horizon_auc = horizon_auc(data),
    weighted_horizon_auc = horizon_auc(data[rep(seq_len(nrow(data)), data$weight), ])
  )
}

versions <- lapply(c(R = "base", survival = "survival", metafor = "metafor"), function(name) format(packageVersion(name)))
record <- c(list(versions = versions), sapply(arguments[-(1:2)], results, simplify = FALSE))
cat(toJSON(record, digits = I(10), auto_unbox = TRUE, dataframe = "columns", na = "null"))

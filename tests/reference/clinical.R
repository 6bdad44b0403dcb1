# R's side of tests/reference/clinical.py. Reads the folder that it wrote, and prints JSON.
#   Rscript clinical.R FOLDER
suppressMessages({
  library(car)
  library(jsonlite)
  library(nortest)
})
folder <- commandArgs(trailingOnly = TRUE)[1]
sheet <- function(name) read.csv(file.path(folder, paste0(name, ".csv")), na.strings = "", stringsAsFactors = TRUE)
given <- read_json(file.path(folder, "given.json"), simplifyVector = TRUE, simplifyDataFrame = FALSE)
clinics <- sheet("clinics")
visits <- sheet("visits")
genes <- grep("^G[0-9]", names(clinics), value = TRUE)

# For each gene and term: the coefficient, its error, p, its interval, and n.
fits <- function(data, trait, others, chosen = genes) {
  do.call(rbind, lapply(chosen, function(gene) {
    if (all(is.na(data[[gene]])) || nlevels(droplevels(data$cohort[!is.na(data[[gene]])])) < 2) {
      others <- setdiff(others, "cohort")
    }
    fit <- lm(reformulate(c(trait, others), gene), data)
    terms <- which(fit$assign == 1)
    table <- coef(summary(fit))[terms, , drop = FALSE]
    ends <- confint(fit)[terms, , drop = FALSE]
    data.frame(
      gene, coefficient = table[, 1], se = table[, 2], p = table[, 4], low = ends[, 1], high = ends[, 2],
      n = nobs(fit), trait_p = drop1(fit, trait, test = "F")[2, "Pr(>F)"], row.names = NULL
    )
  }))
}
with_q <- function(table) transform(table, q = p.adjust(p, "BH"))
covariates <- c("age", "sex", "smoking", "cohort")
inflation <- function(traits) unname(vif(lm(reformulate(c(traits, covariates), "y"), cbind(clinics, y = 1:120)))[, 1])
north <- subset(clinics, cohort == "north")
means <- aggregate(visits[c(genes, "fev1", "age")], visits["patient"], mean)

record <- list(
  versions = lapply(c(R = "base", car = "car", nortest = "nortest"), function(name) format(packageVersion(name))),
  fev1 = with_q(fits(clinics, "fev1", covariates)),
  stage = fits(clinics, "stage", covariates),
  bmi_beside_fev1 = fits(clinics, "bmi", c("fev1", covariates)),
  vif = list(collinear = inflation(c("fev1", "emphysema")), categorical = inflation(c("stage", "bmi"))),
  interaction_p = anova(
    lm(G1 ~ fev1 + age + sex + smoking + cohort, clinics), lm(G1 ~ fev1 * sex + age + smoking + cohort, clinics)
  )[2, "Pr(>F)"],
  by_sex = do.call(rbind, lapply(unname(split(clinics, clinics$sex)), fits, "fev1", setdiff(covariates, "sex"), "G1")),
  averaged = fits(cbind(means, cohort = factor(1)), "fev1", "age"),
  within_patients = fits(cbind(visits, cohort = factor(1)), "dose", "patient"),
  north = list(
    age = t.test(age ~ label, north, var.equal = TRUE)$p.value,
    emphysema = t.test(emphysema ~ label, north, var.equal = TRUE)$p.value,
    sex = fisher.test(table(north$sex, north$label))$p.value,
    smoking = fisher.test(table(north$smoking, north$label))$p.value
  ),
  north_by_stage = list(
    age = oneway.test(age ~ stage, north, var.equal = TRUE)$p.value,
    smoking = fisher.test(table(north$smoking, north$stage))$p.value
  ),
  fisher = sapply(given$tables, function(counts) fisher.test(counts, workspace = 2e7)$p.value),
  lilliefors = t(sapply(given$cases, function(x) unname(unlist(lillie.test(x)[c("statistic", "p.value")])))),
  mann_whitney = t(mapply(
    function(x, y) unname(unlist(suppressWarnings(wilcox.test(x, y))[c("statistic", "p.value")])),
    given$cases, given$controls
  ))
)
cat(toJSON(record, digits = I(13), auto_unbox = TRUE, dataframe = "columns"))

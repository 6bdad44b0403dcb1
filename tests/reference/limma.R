# R's side of tests/reference/limma.py. Reads the folder that it wrote, and prints JSON.
#   Rscript limma.R FOLDER
suppressMessages({
  library(edgeR)
  library(jsonlite)
  library(metafor)
})
folder <- commandArgs(trailingOnly = TRUE)[1]
sheet <- function(name) transform(read.csv(file.path(folder, paste0(name, ".csv"))), case = label == "disease")
values <- function(data) t(data[grep("^G[0-9]", names(data))])
moderated <- function(x, data, formula, trend = FALSE, term = "caseTRUE", ...) {
  fit <- eBayes(lmFit(x, model.matrix(formula, data), ...), trend = trend)
  shown <- function(table) unname(head(table[, term], 80))
  list(log2_fold_change = shown(fit$coefficients), t = shown(fit$t), p = shown(fit$p.value))
}
unpaired <- sheet("unpaired")
paired <- sheet("paired")
repeated <- sheet("repeated")
partly <- sheet("partly")
counts <- sheet("counts")
consensus <- duplicateCorrelation(values(partly), model.matrix(~case, partly), block = partly$patient)$consensus

# TMM against the geometric mean of the counts per million, at each sample's own depth; and against edgeR's own choice.
reads <- values(counts)
reference <- 2^rowMeans(log2(cpm(reads) + 1)) - 1
against_mean <- apply(reads, 2, function(own) {
  factors <- calcNormFactors(cbind(reference * sum(own) / sum(reference), own), refColumn = 1)
  factors[2] / factors[1] * sum(own) * 1e6 / sum(reference)
})

cohorts <- lapply(paste0("cohort", 0:3), sheet)
meta <- do.call(rbind, lapply(rownames(values(unpaired)), function(gene) {
  sizes <- do.call(rbind, lapply(cohorts, function(data) {
    a <- na.omit(data[data$case, gene])
    b <- na.omit(data[!data$case, gene])
    escalc("SMD", m1i = mean(a), m2i = mean(b), sd1i = sd(a), sd2i = sd(b), n1i = length(a), n2i = length(b))
  }))
  fit <- rma(sizes$yi, sizes$vi, method = "DL")
  data.frame(effect_size = fit$beta[1], effect_size_se = fit$se, tau_squared = fit$tau2, i_squared = fit$I2 / 100)
}))

classes <- lapply(paste0("classes", 0:2), sheet)
blocks <- sheet("blocks")
moderated_f <- function(data, formula) {
  table <- topTable(eBayes(lmFit(values(data), model.matrix(formula, data))), c("labelb", "labelc"), Inf, sort.by = "none")
  list(f = table$F, p = table$P.Value, c_against_b = table$labelc - table$labelb)
}
correlations <- do.call(rbind, lapply(rownames(values(blocks)), function(gene) {
  fit <- rma(measure = "ZCOR", ri = sapply(classes, function(data) cor(data[[gene]], data$dose)), ni = rep(15, 3), method = "DL")
  data.frame(effect_size = fit$beta[1], effect_size_se = fit$se)
}))

cat(toJSON(digits = I(9), auto_unbox = TRUE, dataframe = "columns", list(
  versions = c(R = as.character(getRversion()), lapply(
    c(limma = "limma", edgeR = "edgeR", metafor = "metafor"), function(name) as.character(packageVersion(name))
  )),
  unpaired = moderated(values(unpaired), unpaired, ~case),
  unpaired_with_dose = moderated(values(unpaired), unpaired, ~ case + dose),
  paired = moderated(values(paired), paired, ~ case + patient),
  paired_with_dose = moderated(values(paired), paired, ~ case + patient + dose),
  repeated = moderated(avearrays(values(repeated), repeated$patient), repeated[!duplicated(repeated$patient), ], ~case),
  partly = moderated(values(partly), partly, ~case, block = partly$patient, correlation = consensus),
  trend = moderated(log2(cpm(reads) + 1), counts, ~case, trend = TRUE),
  tmm_trend = moderated(log2(cpm(calcNormFactors(DGEList(reads))) + 1), counts, ~case, trend = TRUE),
  sizes_against_mean = unname(against_mean),
  sizes = unname(calcNormFactors(reads) * colSums(reads)),
  meta = meta,
  trait = moderated(values(classes[[1]]), classes[[1]], ~ dose + age, term = "dose"),
  trait_meta = correlations,
  classes = moderated_f(classes[[1]], ~ label + age),
  classes_in_blocks = moderated_f(blocks, ~ label + patient),
  b_against_a = moderated(values(classes[[1]]), classes[[1]], ~ label + age, term = "labelb")
)))

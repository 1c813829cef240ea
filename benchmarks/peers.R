# Usage: Rscript peers.R PEER FOLDER. Prints the best time, then the coefficients, then their standard errors.
arguments <- commandArgs(trailingOnly = TRUE)
d <- read.csv(file.path(arguments[2], "data.csv"), stringsAsFactors = TRUE)
f <- y ~ x1 + x2 + x3 + x4
x <- function() as.matrix(d[paste0("x", 1:4)])
wald <- function(fit) cbind(coef(fit), sqrt(diag(vcov(fit))))
ovary <- follicles ~ sin(2 * pi * Time) + cos(2 * pi * Time)
trial <- y ~ x1 + x2 + arm * visit + us(visit | subject)
if (!is.null(d$subject)) d$subject <- factor(d$subject)

peers <- list(
  lm = list("stats", function() wald(lm(update(f, ~ . + site), d, weights = 1 / v))),
  ar1 = list("stats", function() wald(arima(d$y, c(1, 0, 0), xreg = x(), method = "ML"))[-1, ]),
  arma = list("stats", function() wald(arima(d$y, c(2, 0, 1), xreg = x(), method = "ML"))[-(1:3), ]),
  panel = list("nlme", function() wald(gls(f, d, corAR1(form = ~ t | g)))),
  power = list("nlme", function() wald(gls(f, d, weights = varPower(form = ~v)))),
  ovary = list("nlme", function() wald(gls(ovary, d, corAR1(form = ~ 1 | Mare)))),
  ovary_arma = list("nlme", function() wald(gls(ovary, d, corARMA(form = ~ 1 | Mare, p = 1, q = 1)))),
  orthodont = list("nlme", function() wald(gls(distance ~ Sex * age, d, corCompSymm(form = ~ 1 | Subject)))),
  orthodont_us = list("nlme", function() {
    wald(gls(distance ~ Sex * age, d, corSymm(form = ~ 1 | Subject), varIdent(form = ~ 1 | age)))
  }),
  nested = list("nlme", function() {
    fit <- lme(f, d, ~ 1 | school / room, control = lmeControl(returnObject = TRUE, apVar = FALSE))
    cbind(fixef(fit), sqrt(diag(vcov(fit))))
  }),
  trial = list("mmrm", function() coef(summary(mmrm(trial, d)))),
  kenward_roger = list("mmrm", function() {
    coef(summary(mmrm(trial, d, method = "Kenward-Roger", vcov = "Kenward-Roger-Linear")))
  }),
  pagel = list("phylolm", function() wald(phylolm(f, d, tree, model = "lambda"))),
  meta = list("metafor", function() wald(rma(y, v, mods = ~ x1 + x2 + x3 + x4, data = d)))
)
peer <- peers[[arguments[1]]]
if (!suppressMessages(require(peer[[1]], character.only = TRUE, quietly = TRUE))) quit(status = 3)
if (arguments[1] == "pagel") {
  tree <- keep.tip(read.tree(file.path(arguments[2], "tree.nwk")), as.character(d$species))
  rownames(d) <- d$species
}
times <- c()
while (sum(times) < 6 && length(times) < 100) {
  start <- Sys.time()
  table <- peer[[2]]()
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
cat(format(c(min(times), table[, 1], table[, 2]), digits = 15), "\n")

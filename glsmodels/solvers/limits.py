"""The sizes at which one method gives way to another. None of them changes a result."""

#: Beyond this many parameters, differencing the whole likelihood costs more than blocks' own derivatives.
FEW_PARAMETERS = 4
#: Blocks up to this size are factored in stacks, at little more than the cost of reading their entries.
SMALL_BLOCK = 64
#: With fewer blocks than this, a stack saves no calls.
SEVERAL_BLOCKS = 8
#: From this many small blocks, it pays to look for repeated patterns,
MANY_BLOCKS = 500
#: and with this many blocks to a pattern, compressing them beats any special factor.
BLOCKS_PER_PATTERN = 20
#: Independent rows compress if they are this many,
MANY_ROWS = 2000
#: and a thousand of them show fewer variances than this.
FEW_VARIANCES = 200
#: One eigendecomposition beats a factor at each θ if a block holds this share of the rows.
DOMINANT_BLOCK = 0.25
#: In longer blocks, a smoother or a window of rows predicts faster than whitening each new row's covariances.
LONG_BLOCK = 100
#: A window wider than this is slower than the smoother.
WIDEST_WINDOW = 300
#: In longer blocks, new rows are conditioned through the posterior of the random effects.
LONG_EFFECTS_BLOCK = 1000

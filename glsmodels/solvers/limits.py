"""The sizes at which one method gives way to another. None of them changes a result."""

#: Beyond this many parameters, differencing the whole likelihood costs more than blocks' own derivatives.
FEW_PARAMETERS = 4
#: Beyond this many parameters in variance functions, their adjoint is quicker than differences.
FEW_VARIANCE_PARAMETERS = 2
#: From this many rows for each column, log|XᵀV⁻¹X| bends the restricted likelihood by a thousandth or less.
ROWS_PER_COLUMN = 1000
#: From this many full-sized parts of an evaluation on, threads gain more than it costs to start them.
MANY_PARTS = 4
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
#: Effects beyond the largest term's are one dense matrix up to this many, whatever their pattern,
FEW_EFFECTS = 64
#: and a stack of dense matrices up to this many entries. Beyond, their factor is sparse.
DENSE_EFFECTS = 40_000_000
#: Up to this many crossed or nested effects, the exact Hessian takes the products of all pairs of them.
ALL_PAIRS = 1000
#: Up to this many rows, a dense factor is quicker than the sparse ones for a map with gaps or noise.
SMALL_MAP = 150
#: An evaluation on a grid costs as much as this many steps of a dense factor: for each cell, and to start.
CELL_COST, FIXED_COST = 2000, 2e6
#: Groups of this many rows repay a grid each, where they do not fill a common one.
LARGE_GROUP = 400
#: With up to this many entries in all blocks, a dense factor costs less than the calls of any other.
TINY_MATRIX = 6400
#: Effects may multiply the work of a dense factor by this, before they are better kept apart from it.
DENSE_GROWTH = 4

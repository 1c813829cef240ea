"""Independent rows."""

from ..linalg.arrays import Array
from ..linalg.factor import Diagonal, Factor
from ..linalg.grouping import joint_codes
from .blocks import Blocks
from .limits import FEW_PARAMETERS, FEW_VARIANCES, MANY_ROWS
from .pieces import Piece
from .solver import Solver


class Independent(Solver):
    """Variances only."""

    def factor(self, theta: Array) -> Factor:
        return Diagonal(self.covariance.at(theta).variance(self.rows))

    def pieces(self, z: Array) -> list[Piece]:
        if self.covariance.freedom > FEW_PARAMETERS or (len(z) > MANY_ROWS and self._has_few_variances()):
            return Blocks(self.problem).pieces(z)  # as blocks of one, they compress
        return super().pieces(z)

    def _has_few_variances(self) -> bool:
        probe = self.rows[:: len(self.rows) // 1000]
        return joint_codes(self.covariance.keys(probe), len(probe)).max() < FEW_VARIANCES

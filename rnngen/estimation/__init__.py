"""Maximum likelihood with standard errors. Each file imports only from those before it in this list.

likelihood   the loss on the user's data and its derivatives, as functions of one vector
quadratic    the loss near one point, in units that do not depend on those of the parameters
agreement    whether a model with `stop_grad` or `surrogate` still has the derivatives of its loss
descent      ways from one point to a lower one
inspection   what a point is at which descent has ended: a minimum, a ridge, a saddle or a plateau
search       takes turns at those two
restarts     where a search starts, and where it starts again
uncertainty  the covariance of the estimates, and why some have none
result       what the user gets, and its tables
call         `estimate` itself
"""

from rnngen.estimation.call import estimate
from rnngen.estimation.result import Estimate

__all__ = ["Estimate", "estimate"]

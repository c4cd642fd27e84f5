from tests.support.restarting import steering  # noqa: F401
from tests.support.slurm import cluster  # noqa: F401
from tests.support.tracking import tracking  # noqa: F401

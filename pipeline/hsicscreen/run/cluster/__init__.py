"""Where tasks run: in threads, or on Dask's workers. Only the latter import Dask."""

from hsicscreen.run.cluster.allotment import PROCESS_BYTES, local_capacity
from hsicscreen.run.cluster.connection import connect, is_remote
from hsicscreen.run.cluster.tasks import one_blas_thread
from hsicscreen.run.cluster.workers import Workers

__all__ = ["PROCESS_BYTES", "Workers", "connect", "is_remote", "local_capacity", "one_blas_thread"]

from pathlib import Path

import pytest
import scipy.linalg  # noqa: F401  (loads both BLAS libraries)
from threadpoolctl import threadpool_limits

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def data():
    """The folder of public tables beside the checkout. Tests that need it skip without it."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the public tables are not beside the checkout")
    return SHARED_DATA


@pytest.fixture(scope="module", autouse=True)
def _one_blas_thread(request):
    """Test files run side by side, and idle BLAS threads spin. Tests of clusters count threads."""
    with threadpool_limits(None if "cluster" in request.path.name else 1):
        yield

import os
import signal

import pytest

# Tests run side by side, never open a window, and send nothing to onnxruntime's makers.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# The notice of compiling would land in the output of whichever test first needs a kernel.
os.environ["ONZE_QUIET_COMPILING"] = "1"

# A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call():
    """Workers are started anew when the environment changes, as this variable does in each test."""
    os.environ.pop("PYTEST_CURRENT_TEST", None)


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """Tests neither read nor fill the user's own cache of solutions."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ONZE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield

"""Lazy loading of torch, whose import takes a second or more."""

import gc
import logging
import sys
from importlib import import_module

from ...core.errors import ErrorHint, UserError
from .devices import get_thread_count
from .requirements import check_torch_version

log = logging.getLogger(__name__)


def load_torch() -> None:
    """Import and configure torch. Call this before importing any module that uses torch.

    Raises:
        UserError: If torch is missing or too old.
    """
    if "torch" not in sys.modules:
        gc.disable()  # the import creates many objects and no garbage
        try:
            torch = import_module("torch")
        except ImportError as error:
            message = f"The engine cannot run in {sys.executable} ({error})."
            raise UserError(message, ErrorHint.SET_UP_ENGINE) from error
        finally:
            gc.freeze()
            gc.enable()
        # Otherwise torch would inherit the limit of one thread that is set for numpy's BLAS.
        torch.set_num_threads(get_thread_count())
        log.debug("Loaded PyTorch %s", torch.__version__)
    check_torch_version(import_module("torch").__version__)

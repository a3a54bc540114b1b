"""What plain Python reads of torch's tensors.

To compare a model's weights at each launch would be slow, and most helpers ask only for a shape or
a dtype. So tensors are not watched for being reachable, but as torch reports each use.
"""

import functools
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from gpucoop.builder import nested
from gpucoop.builder.syntax.python_state import StateRef, contents, is_tensor

_LEAVING_ELEMENTS = {
    *("__get__", "__len__", "__hash__", "detach", "dim", "ndimension", "numel", "nelement"),
    *("size", "stride", "element_size", "is_contiguous", "is_floating_point", "is_complex"),
}


def reported_to(note: Callable[[StateRef], None]) -> AbstractContextManager[Any]:
    """A context that gives `note` the state that each of torch's functions is about to read."""
    return _mode_class()(note) if "torch.overrides" in sys.modules else nullcontext()


@functools.cache
def _mode_class() -> Callable[..., AbstractContextManager[Any]]:
    class Mode(sys.modules["torch.overrides"].TorchFunctionMode):  # type: ignore[misc]
        def __init__(self, note: Callable[[StateRef], None]) -> None:
            super().__init__()
            self._note = note
            self._made: dict[int, object] = {}

        def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            run = functools.partial(func, *args, **kwargs or {})
            outer = [each for each in _tensors_in((args, kwargs)) if id(each) not in self._made]
            if outer and getattr(func, "__name__", "") in _LEAVING_ELEMENTS:
                if not is_tensor(result := run()):  # A tensor shares the elements, so is outer too.
                    self._note(StateRef(outer[0], (func, repr(args[1:])), lambda: repr(run())))
                return result
            for each in outer:
                self._note(StateRef(each, None, functools.partial(contents, each)))
            result = run()
            self._made |= {id(each): each for each in _tensors_in(result)}
            return result

    return Mode


def _tensors_in(thing: object) -> list[object]:
    return list(filter(is_tensor, nested.flatten(thing)[0]))

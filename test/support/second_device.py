"""A second device for computers that have none. Its tensors are on the CPU, and marked.

It refuses what a GPU refuses: to mix its tensors with the host's, or to give one to NumPy.
"""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

DEVICE, HOST = torch.device("privateuseone"), torch.device("cpu")
INDEXING = {"__getitem__", "__setitem__"}  # the host's indices serve on any device


def is_placed(tensor):
    return getattr(tensor, "placed", False)


class SecondDevice(TorchFunctionMode):
    """It holds for the thread that enters it."""

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        keywords, name = keywords or {}, function.__name__
        name = function.__self__.__name__ if name in ("__get__", "__set__") else name
        given = tree_leaves([arguments, keywords])
        tensors = [each for each in given if torch.is_tensor(each)]
        placed = any(map(is_placed, tensors))
        if name in ("device", "is_cpu") and placed:
            return DEVICE if name == "device" else False
        if name in ("numpy", "__array__") and placed:
            raise TypeError("a tensor must be copied to the host first")

        devices = [torch.device(each) for each in given if _is_a_device(each)]
        if name == "cpu" or devices:
            placed = devices == [DEVICE]
        elif name == "data" and len(tensors) == 2:  # as a module is moved
            tensors[0].placed = is_placed(tensors[1])
        elif name in INDEXING and is_placed(tensors[0]):
            _check(name, [tensors[0], *filter(torch.is_tensor, arguments[2:])])
        elif not name.startswith(("new_", "copy_", "_has_compatible", "expand_as")):
            _check(name, tensors)

        if name == "_parse_to":
            return function(*arguments, **keywords)
        arguments, keywords = tree_map(_on_the_host, (arguments, keywords))
        results = function(*arguments, **keywords)
        if tensors and results is tensors[0] and is_placed(results) != placed:
            results = results.clone()
        for each in filter(torch.is_tensor, tree_leaves(results)):
            each.placed = placed
        return results


def _is_a_device(value):
    return isinstance(value, torch.device) or (isinstance(value, str) and value == "cpu")


def _on_the_host(value):
    return HOST if isinstance(value, torch.device) else value


def _check(name, tensors):
    """A lone number on the host may meet any tensor."""
    if len({is_placed(each) for each in tensors if each.dim() or is_placed(each)}) > 1:
        raise RuntimeError(f"{name} was given tensors of two devices")

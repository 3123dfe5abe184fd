"""Keeps the stand-in working inside a backward pass, where custom functions launch kernels."""

import inspect
from typing import Any

import torch

from tilewright._host.pytorch.mode import StandInMode
from tilewright._host.pytorch.placement import is_on_gpu, mark, memory_of, tensors_in


def install() -> None:
    autograd: Any = torch.autograd
    run_backward = autograd._engine_run_backward
    apply = inspect.getattr_static(autograd.Function, "apply")

    def run_backward_in_mode(*args: Any, **kwargs: Any) -> Any:
        # The mode is suspended, since it is handling the call to `backward`.
        with StandInMode():
            return run_backward(*args, **kwargs)

    def apply_with_gpu_gradients(cls: type, *args: Any, **kwargs: Any) -> Any:
        result = apply.__get__(None, cls)(*args, **kwargs)
        for node in {output.grad_fn for output in tensors_in([result]) if is_on_gpu(output)}:
            if node is not None:
                node.register_prehook(_mark_gradients)
        return result

    autograd._engine_run_backward = run_backward_in_mode
    autograd.Function.apply = classmethod(apply_with_gpu_gradients)


def _mark_gradients(gradients: tuple[torch.Tensor | None, ...]) -> None:
    """Built-in backward functions run in C++, where the mode cannot see their results."""
    for gradient in tensors_in(gradients):
        mark(memory_of(gradient))

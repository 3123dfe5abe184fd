"""llama.cpp through its C interface, with none of llama-cpp-python's sampling in Python."""

import ctypes
import logging
import weakref

import llama_cpp
import numpy as np
import tilewright

logging.getLogger("llama-cpp-python").setLevel(logging.ERROR)
llama_cpp.llama_backend_init()


def quantise(source, target, file_type):
    settings = llama_cpp.llama_model_quantize_default_params()
    settings.ftype = file_type
    if llama_cpp.llama_model_quantize(bytes(source), bytes(target), ctypes.byref(settings)):
        raise RuntimeError(f"llama.cpp cannot quantise {source}")


class Peer:
    def __init__(self, path, capacity, flash_attention):
        loading = llama_cpp.llama_model_default_params()
        loading.use_extra_bufts = True  # repacks weights for its fastest kernels
        model = llama_cpp.llama_model_load_from_file(bytes(path), loading)
        if not model:
            raise RuntimeError(f"llama.cpp cannot load {path}")
        settings = llama_cpp.llama_context_default_params()
        settings.n_ctx = settings.n_batch = capacity
        settings.n_threads = settings.n_threads_batch = int(tilewright.info()["Threads"])
        settings.flash_attn_type = (
            llama_cpp.LLAMA_FLASH_ATTN_TYPE_ENABLED
            if flash_attention
            else llama_cpp.LLAMA_FLASH_ATTN_TYPE_DISABLED
        )
        self.context = llama_cpp.llama_init_from_model(model, settings)
        self.vocabulary = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))
        self.batch = llama_cpp.llama_batch_init(capacity, 0, 1)
        for i in range(capacity):
            self.batch.n_seq_id[i], self.batch.seq_id[i][0] = 1, 0
        weakref.finalize(self, free, self.batch, self.context, model)

    def forget_from(self, position):
        llama_cpp.llama_memory_seq_rm(llama_cpp.llama_get_memory(self.context), 0, position, -1)

    def decode(self, tokens, position, kept=1):
        batch = self.batch
        batch.n_tokens = len(tokens)
        ids, positions, has_logits = batch.token, batch.pos, batch.logits
        for i, token in enumerate(tokens):
            ids[i], positions[i], has_logits[i] = token, position + i, i >= len(tokens) - kept
        if llama_cpp.llama_decode(self.context, batch):
            raise RuntimeError("llama_decode failed")

    def logits(self, kept=1):
        """A view, which the next `decode` overwrites."""
        pointer = llama_cpp.llama_get_logits(self.context)
        return np.ctypeslib.as_array(pointer, (kept, self.vocabulary))


def free(batch, context, model):
    llama_cpp.llama_batch_free(batch)
    llama_cpp.llama_free(context)
    llama_cpp.llama_model_free(model)

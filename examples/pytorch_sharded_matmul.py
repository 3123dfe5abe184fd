"""Shares a matrix product among processes, which may be on different machines.

Each holds a slice of the shared axis and multiplies it with a tile kernel, and `torch.distributed`
adds up the parts. For two processes here:

    tilewright run -m torch.distributed.run --nproc-per-node 2 examples/pytorch_sharded_matmul.py
"""

import argparse

import torch
import torch.distributed as dist
from cutile_matmul import matmul

M, K, N = 384, 1001, 256


def sharded_matmul(columns_of_a, rows_of_b):
    """Every process gets the whole product."""
    out = columns_of_a.new_empty(columns_of_a.shape[0], rows_of_b.shape[1])
    matmul(columns_of_a, rows_of_b, out)
    dist.all_reduce(out)
    return out


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rendezvous", default="env://", help="how the processes find each other")
    dist.init_process_group("gloo", init_method=parser.parse_args().rendezvous)
    rank, ranks = dist.get_rank(), dist.get_world_size()

    # Each process makes all the data only so that it can check the result.
    torch.manual_seed(0)
    a, b = torch.randn(M, K), torch.randn(K, N)
    mine = slice(K * rank // ranks, K * (rank + 1) // ranks)
    product = sharded_matmul(a[:, mine], b[mine])
    torch.testing.assert_close(product, a @ b, rtol=1e-4, atol=1e-3)
    print(f"Rank {rank} of {ranks} took {mine.start}:{mine.stop}, and the sum matches PyTorch")
    dist.destroy_process_group()

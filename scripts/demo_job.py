"""The demo's job. Its last rank meets a bad batch, and the others then fail too."""

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
for step in range(5):
    if step == 2 and dist.get_rank() == dist.get_world_size() - 1:
        raise ValueError("a bad batch")
    dist.all_reduce(torch.ones(1))
    print("step", step, flush=True)

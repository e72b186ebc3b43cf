"""Initialize sharded weights independently of the world size. Each rank generates only its shard.

Run with: torchrun --standalone --nproc-per-node 2 examples/sharded_init.py
"""

import os

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

import gpurand

world_size = int(os.environ["WORLD_SIZE"])
device = "cuda" if torch.cuda.device_count() >= world_size else "cpu"
dist.init_process_group("nccl" if device == "cuda" else "gloo")
with torch.device("meta"):
    model = torch.nn.Sequential(torch.nn.Linear(64, 255), torch.nn.Linear(255, 64))
fully_shard(model, mesh=init_device_mesh(device, (world_size,)))
model.to_empty(device=device)

with torch.no_grad():
    for name, weight in model.named_parameters():
        key = gpurand.fold_in(gpurand.key(42), name)
        gpurand.trunc_normal_(weight, std=0.02, a=-0.04, b=0.04, key=key)

        expected = gpurand.trunc_normal_(torch.empty(weight.shape), 0, 0.02, -0.04, 0.04, key=key)
        assert torch.equal(weight.full_tensor().cpu(), expected)

if dist.get_rank() == 0:
    print(f"world size {world_size}: the sharded weights equal the unsharded weights", flush=True)
dist.barrier()
dist.destroy_process_group()
os._exit(0)  # gloo's threads can abort the process during interpreter shutdown

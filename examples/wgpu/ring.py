# A compute shader's buffer goes to the next rank, and a shader there reads it.
# wgpu-py is unmodified:  mpirun -n 2 vkrdma-run --layer python3 ring.py
# SPDX-License-Identifier: BSD-3-Clause
import sys

import numpy
import wgpu  # type: ignore[import-untyped]
from mpi4py import MPI

import vkrdma

COUNT = 1 << 20
SHADER = """
@group(0) @binding(0) var<storage, read_write> sent: array<u32>;
@group(0) @binding(1) var<storage, read> received: array<u32>;
override rank: u32;
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    sent[id.x] = 3 * received[id.x] + id.x + rank;
}"""

world = MPI.COMM_WORLD
after, before = (world.rank + 1) % world.size, (world.rank - 1) % world.size
adapter = wgpu.gpu.request_adapter_sync(power_preference="high-performance")
device = adapter.request_device_sync()

with vkrdma.capture() as captured:  # The only lines about vk_rdma, with the next two
    buffers = [device.create_buffer(size=4 * COUNT, usage="STORAGE|COPY_SRC") for _ in "ab"]
sent, received = (buffer.array(numpy.uint32, COUNT) for buffer in captured)

module = device.create_shader_module(code=SHADER)
stage = {"module": module, "constants": {"rank": world.rank}}
pipeline = device.create_compute_pipeline(layout="auto", compute=stage)
entries = [{"binding": i, "resource": {"buffer": b}} for i, b in enumerate(buffers)]
group = device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)


def compute() -> None:
    encoder = device.create_command_encoder()
    shaders = encoder.begin_compute_pass()
    shaders.set_pipeline(pipeline)
    shaders.set_bind_group(0, group)
    shaders.dispatch_workgroups(COUNT // 64)
    shaders.end()
    device.queue.submit([encoder.finish()])
    device.queue.read_buffer(buffers[0], 0, 4)  # It waits for the GPU, as MPI needs


compute()  # wgpu clears a buffer on its first use, so that must precede a receive
world.Sendrecv(sent, after, recvbuf=received, source=before)
compute()

result = numpy.frombuffer(device.queue.read_buffer(buffers[0]), numpy.uint32)
wrong = world.allreduce(int((result != 4 * numpy.arange(COUNT) + 3 * before + world.rank).sum()))
moved = world.allreduce(vkrdma.counters()["peer"].bytes)
if world.rank == 0:
    print(f"device: {adapter.summary}\nmoved:  {moved} bytes device to device")
    print(f"check:  {'FAILED' if wrong else 'passed'}, {wrong} values are wrong")
sys.exit(wrong != 0)

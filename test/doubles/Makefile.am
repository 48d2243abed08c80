# Stand-ins for the hardware and the faults that a test machine lacks.
# SPDX-License-Identifier: BSD-3-Clause

SUBDIRS = cuda rdma faults

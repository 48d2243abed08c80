# The conda package, for rattler-build; see docs/install.md.
# SPDX-License-Identifier: BSD-3-Clause

context:
  ucx: ${{ env.get("VKRDMA_UCX_VERSION") }}
  cuda_target: ${{ env.get("VKRDMA_CUDA_TARGET") }}

package:
  name: vkrdma
  version: ${{ env.get("VKRDMA_VERSION") }}

source:
  path: ${{ env.get("VKRDMA_TARBALL") }}

build:
  number: 0
  string: ucx${{ ucx | replace(".", "") }}_0
  script:
    env:
      VKRDMA_UCX_SRC: ${{ env.get("VKRDMA_UCX_SRC") }}
      OMPI_SRC: ${{ env.get("OMPI_SRC") }}
    content:
      - ./configure --prefix="$PREFIX" --with-ucx="$PREFIX" --with-mpi
        --with-cuda="$PREFIX/targets/${{ cuda_target }}"
      - make -j"$CPU_COUNT"
      - make install
      - find "$PREFIX/lib" -name '*vkrdma*.la' -delete

requirements:
  build:
    - gcc_${{ target_platform }} 14.*
    - sysroot_${{ target_platform }} 2.28.*
    - glslang
    - make
    - pkg-config
    - python 3.*
  host:
    - cuda-cudart-dev_${{ target_platform }}
    - libvulkan-headers
    - libvulkan-loader
    - openmpi 5.*
    - rdma-core
    - ucx ==${{ ucx }}
  run:
    - ucx ==${{ ucx }}
    - libvulkan-loader
    - openmpi 5.*
  # The CUDA driver is loaded at run time, and its run-time library never.
  ignore_run_exports:
    from_package:
      - cuda-cudart-dev_${{ target_platform }}

tests:
  - script:
      - vkrdma-run ucx_info -f | grep UCX_VK_RDMA_
      - test -f "$PREFIX/lib/pkgconfig/vkrdma.pc"
      - test -f "$PREFIX/lib/cmake/vkrdma/vkrdma-config.cmake"

about:
  summary: Vulkan and CUDA memory as ordinary buffers for UCX and Open MPI
  license: BSD-3-Clause
  license_file: LICENSE

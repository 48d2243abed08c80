# Finds Vulkan's headers for the library, which loads the driver at run time,
# the compiler of its shaders, and the loader and allocator for the examples.
# SPDX-License-Identifier: BSD-3-Clause

AC_DEFUN([VKRDMA_CHECK_VULKAN], [
VKRDMA_PKG_FLAGS([VULKAN], [vulkan])
: "${VULKAN_LIBS:=-lvulkan}"
VKRDMA_CHECK_HEADER([vulkan/vulkan.h], [$VULKAN_CPPFLAGS],
    [VkMemoryGetRemoteAddressInfoNV a; VkPhysicalDeviceVulkan13Features b;],
    [VKRDMA_SUMMARY([Vulkan], [$($PKG_CONFIG --modversion vulkan 2>/dev/null || echo yes)])],
    [AC_MSG_ERROR([the headers of Vulkan 1.3 or later were not found: install them (libvulkan-dev), or add vulkan.pc to PKG_CONFIG_PATH])])

AC_ARG_VAR([GLSLANG], [the GLSL compiler, for reductions and the examples])
AC_PATH_PROGS([GLSLANG], [glslang glslangValidator])
AM_CONDITIONAL([HAVE_GLSLANG], [test -n "$GLSLANG"])
AS_IF([test -n "$GLSLANG"],
      [VKRDMA_SUMMARY([Shader compiler], [$GLSLANG])],
      [VKRDMA_LEFT_OUT([Shader compiler], [check],
                       [glslang was not found, so no shader will reduce Vulkan memory])])

# conda-forge and the Vulkan SDK keep the header in a directory of its own.
vulkan_includedir=$($PKG_CONFIG --variable=includedir vulkan 2>/dev/null)
AS_IF([test -d "$vulkan_includedir/vma"],
      [VMA_CPPFLAGS="-isystem $vulkan_includedir/vma"])
AC_SUBST([VMA_CPPFLAGS])
AC_LANG_PUSH([C++])
VKRDMA_CHECK_HEADER([vk_mem_alloc.h], [$VULKAN_CPPFLAGS $VMA_CPPFLAGS], [],
    [have_vma=yes
     VKRDMA_SUMMARY([VMA example], [yes])],
    [VKRDMA_LEFT_OUT([VMA example], [check],
                     [it needs a C++ compiler and vk_mem_alloc.h])])
AC_LANG_POP([C++])
AM_CONDITIONAL([HAVE_VMA], [test "$have_vma" = yes])
])

/*
 * vkrdma-run: starts a program with the plugin loaded into UCX and Open MPI.
 * It preloads libvkrdma_ucx, which does the rest from within the program.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "preload/env.h"
#include "preload/mpich.h"
#include "preload/program.h"
#include "preload/start.h"

#include <dlfcn.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <libgen.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

/* The exit statuses of env(1) */
#define RUN_EXIT_FAILED     125
#define RUN_EXIT_CANNOT_RUN 126
#define RUN_EXIT_NOT_FOUND  127

#define RUN_LIBRARY      "libvkrdma_ucx.so.0"
#define RUN_OMPI_LIBRARY "libvkrdma_mpi.so.0"
#define RUN_MANIFEST     VKRDMA_LIB_TO_LAYER "/VkLayer_vkrdma.json"

typedef enum {
    RUN_MPI_UNKNOWN,
    RUN_MPI_OPEN_MPI,
    RUN_MPI_MPICH
} run_mpi_t;

static const char run_usage[] =
        "Usage: vkrdma-run [OPTION...] PROGRAM [ARGUMENT...]\n"
        "       mpirun -n 2 vkrdma-run [OPTION...] PROGRAM [ARGUMENT...]\n"
        "\n"
        "Runs PROGRAM with the vk_rdma transport loaded into UCX and MPI.\n"
        "\n"
        "  --cuda       carry CUDA memory too, in place of cuda_copy, "
        "cuda_ipc\n"
        "               and gdr_copy\n"
        "  --layer      turn on the Vulkan layer, under which any library's\n"
        "               buffers can be sent\n"
        "  --mpi=NAME   openmpi or mpich (default: the one that PROGRAM "
        "links,\n"
        "               or whose launcher has started it)\n"
        "  --ucx=X.Y    use the module for this UCX version (default: the "
        "one\n"
        "               that PROGRAM has)\n"
        "  -h, --help   print this text\n"
        "  --version    print the version\n";

/* The path of "name" in "dir"; valid until the next call. */
static const char *run_path(const char *dir, const char *name)
{
    static char path[PATH_MAX];

    if (snprintf(path, sizeof(path), "%s/%s", dir, name) >= PATH_MAX) {
        errx(RUN_EXIT_FAILED, "the path of %s in %s is too long", name, dir);
    }

    return path;
}

static int run_exists(const char *dir, const char *name)
{
    return access(run_path(dir, name), F_OK) == 0;
}

static void run_find_libdir(char *libdir)
{
    char self[PATH_MAX];

    if ((realpath("/proc/self/exe", self) == NULL) ||
        (realpath(run_path(dirname(self), VKRDMA_BIN_TO_LIB), libdir) ==
         NULL)) {
        err(RUN_EXIT_FAILED, "cannot find %s from this program's directory",
            VKRDMA_BIN_TO_LIB);
    }

    if (strpbrk(libdir, ":;") != NULL) {
        errx(RUN_EXIT_FAILED,
             "%s cannot stand in a search path, because of its ':' or ';': "
             "install vk_rdma elsewhere",
             libdir);
    }
}

/* The modules are named by the major and the minor number. */
static void run_choose_ucx(char *version)
{
    int end = 0;

    (void)sscanf(version, "%*7[0-9].%*7[0-9]%n", &end);
    if ((end == 0) || ((version[end] != '.') && (version[end] != '\0'))) {
        errx(RUN_EXIT_FAILED,
             "'%s' is not a version of UCX: write one like --ucx=1.18",
             version);
    }

    version[end] = '\0';
    env_set(VKRDMA_START_VARIABLE, version);
}

static run_mpi_t run_choose_mpi(const char *name)
{
    if (strcmp(name, "mpich") == 0) {
        return RUN_MPI_MPICH;
    } else if (strcmp(name, "openmpi") != 0) {
        errx(RUN_EXIT_FAILED,
             "'%s' is not an MPI: write --mpi=openmpi or --mpi=mpich", name);
    }
    return RUN_MPI_OPEN_MPI;
}

static void run_preload(const char *dir, const char *name)
{
    if (!run_exists(dir, name)) {
        return;
    }

    /* Unlike LD_LIBRARY_PATH, LD_PRELOAD splits at spaces */
    if (strchr(dir, ' ') == NULL) {
        env_append("LD_PRELOAD", ": ", run_path(dir, name));
    } else {
        env_append("LD_LIBRARY_PATH", ":", dir);
        env_append("LD_PRELOAD", ": ", name);
    }
}

/* The file to run. For a path that is none, exec will give the reason. */
static const char *run_find_program(const char *name)
{
    const int is_spawned = (getenv("OMPI_PARENT_PORT") != NULL);
    const char *path     = program_find(name, is_spawned ? "." : NULL);

    if ((path == NULL) && (strchr(name, '/') == NULL)) {
        errx(RUN_EXIT_NOT_FOUND,
             "cannot run '%s': PATH has no executable file of that name", name);
    }
    return (path != NULL) ? path : name;
}

/* Start the loader's listing of a program's libraries, which runs none of its
 * code. Of a script it lists nothing. */
static FILE *run_list_libraries(char *path, pid_t *pid_p)
{
    posix_spawn_file_actions_t actions;
    Dl_info loader;
    int fds[2], error;

    if (!dladdr((void *)getauxval(AT_BASE), &loader) ||
        (pipe2(fds, O_CLOEXEC) != 0)) {
        return NULL;
    }

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fds[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, fds[1], STDERR_FILENO);
    error = posix_spawn(pid_p, loader.dli_fname, &actions, NULL,
                        (char *[]){(char *)loader.dli_fname, "--list", path,
                                   NULL},
                        environ);
    posix_spawn_file_actions_destroy(&actions);
    close(fds[1]);
    if (error != 0) {
        close(fds[0]);
        return NULL;
    }
    return fdopen(fds[0], "r");
}

/* From "\tNAME => PATH (ADDRESS)", write the real directory of PATH. */
static void run_parse_library(char *line, const char *start, char *dir)
{
    char *end = strrchr(line, '(');

    if ((*dir == '\0') && (end != NULL) &&
        (strncmp(line, start, strlen(start)) == 0)) {
        end[-1] = '\0';
        if (realpath(dirname(line + strlen(start)), dir) == NULL) {
            *dir = '\0';
        }
    }
}

/* Where libvkrdma is loaded first and was built against another UCX, the loader
 * takes libucs from that one. The program's own is as good for libvkrdma, and
 * the only one for the program's libucp. Returns the MPI that it links. */
static run_mpi_t run_keep_own_ucx(const char *program)
{
    run_mpi_t mpi = RUN_MPI_UNKNOWN;
    char path[PATH_MAX], ucp[PATH_MAX] = "", ucs[PATH_MAX] = "";
    char line[2 * PATH_MAX];
    FILE *list;
    pid_t pid;

    if ((realpath(program, path) == NULL) ||
        ((list = run_list_libraries(path, &pid)) == NULL)) {
        return mpi;
    }

    while (fgets(line, sizeof(line), list) != NULL) {
        if ((strstr(line, "\t" VKRDMA_MPICH_SONAME " ") == line) ||
            (strstr(line, "\t" VKRDMA_MPICH_DEBIAN_SONAME " ") == line)) {
            mpi = RUN_MPI_MPICH;
        } else if ((mpi == RUN_MPI_UNKNOWN) &&
                   (strstr(line, "\tlibmpi") == line)) {
            /* Its library passes any other's calls on */
            mpi = RUN_MPI_OPEN_MPI;
        }
        run_parse_library(line, "\tlibucp.so.0 => ", ucp);
        run_parse_library(line, "\tlibucs.so.0 => ", ucs);
    }
    fclose(list);
    waitpid(pid, NULL, 0);

    if ((*ucp != '\0') && (*ucs != '\0') && (strcmp(ucp, ucs) != 0)) {
        run_preload(ucp, "libucs.so.0");
        run_preload(ucp, "libucm.so.0");
    }
    return mpi;
}

static void run_unload(const char *name)
{
    char *pattern;

    if (strstr(env_get("LD_PRELOAD", ""), name) != NULL) {
        pattern = env_format("?(*/)%s", name);
        env_remove("LD_PRELOAD", ": ", pattern);
        free(pattern);
    }
}

/* A script, or Python, loads its MPI later; MPICH's launcher leaves a mark. The
 * two libraries have the same symbols, so only one may be preloaded. MPICH's
 * takes two calls of UCP's too, and must see them first. */
static void run_preload_mpi(const char *libdir, run_mpi_t mpi)
{
    if ((mpi == RUN_MPI_MPICH) ||
        ((mpi == RUN_MPI_UNKNOWN) && (getenv("HYDI_CONTROL_FD") != NULL))) {
        run_unload(RUN_OMPI_LIBRARY);
        run_unload(RUN_LIBRARY);
        run_preload(libdir, VKRDMA_MPICH_PRELOAD);
        run_preload(libdir, RUN_LIBRARY);
    } else {
        run_unload(VKRDMA_MPICH_PRELOAD);
        run_preload(libdir, RUN_OMPI_LIBRARY);
    }
}

/* Without the plugin UCX takes a Vulkan address for host memory and crashes. */
static void run_check_transports(void)
{
    const char *tls   = env_get("UCX_TLS", "all");
    int negated       = (*tls == '^');
    const char *names = tls + negated;
    int listed        = env_list_has(names, ",", "vk_rdma") ||
                 env_list_has(names, ",", "\\vk_rdma");

    if ((strcmp(names, "all") != 0) && (listed == negated)) {
        errx(RUN_EXIT_FAILED,
             "UCX_TLS=%s leaves the plugin out, so UCX would crash on GPU "
             "memory: %s",
             tls,
             negated ? "take vk_rdma off that list" :
                       "add vk_rdma to that list");
    }
}

static void run_take_cuda(void)
{
    const char *tls = env_get("UCX_TLS", "all");

    env_set("UCX_VK_RDMA_CUDA", "on");
    if (strcmp(tls + (*tls == '^'), "all") == 0) {
        env_set("UCX_TLS", "^cuda");
    } else if (*tls != '^') {
        /* A backslash before a name says that it is not an alias */
        env_remove("UCX_TLS", ",",
                   "?(\\\\)@(cuda|cuda_copy|cuda_ipc|gdr_copy)");
    } else if (!env_list_has(tls + 1, ",", "cuda")) {
        env_append("UCX_TLS", ",", "cuda");
    }
}

/* The layer goes first, so that the others see what it adds. */
static void run_add_layer(const char *libdir)
{
    char manifest[PATH_MAX];

    if (realpath(run_path(libdir, RUN_MANIFEST), manifest) == NULL) {
        errx(RUN_EXIT_FAILED, "%s is not installed: run 'make install'",
             run_path(libdir, RUN_MANIFEST));
    }

    /* Vulkan's loader ignores the second variable if the first is set. */
    env_prepend((getenv("VK_LAYER_PATH") != NULL) ? "VK_LAYER_PATH" :
                                                    "VK_ADD_LAYER_PATH",
                ":", manifest);
    env_prepend("VK_INSTANCE_LAYERS", ":", VKRDMA_START_LAYER);
}

/* Returns the program's arguments. */
static char **
run_parse(int argc, char **argv, int *cuda_p, int *layer_p, run_mpi_t *mpi_p)
{
    static const struct option options[] = {{"cuda", no_argument, NULL, 'c'},
                                            {"layer", no_argument, NULL, 'l'},
                                            {"mpi", required_argument, NULL,
                                             'm'},
                                            {"ucx", required_argument, NULL,
                                             'u'},
                                            {"help", no_argument, NULL, 'h'},
                                            {"version", no_argument, NULL, 'V'},
                                            {NULL}};
    int option;

    while ((option = getopt_long(argc, argv, "+h", options, NULL)) != -1) {
        switch (option) {
        case 'c':
            *cuda_p = 1;
            break;
        case 'l':
            *layer_p = 1;
            break;
        case 'm':
            *mpi_p = run_choose_mpi(optarg);
            break;
        case 'u':
            run_choose_ucx(optarg);
            break;
        case 'h':
            fputs(run_usage, stdout);
            exit(EXIT_SUCCESS);
        case 'V':
            puts("vkrdma-run " PACKAGE_VERSION);
            exit(EXIT_SUCCESS);
        default:
            errx(RUN_EXIT_FAILED, "see 'vkrdma-run --help'");
        }
    }

    if (optind == argc) {
        errx(RUN_EXIT_FAILED, "no program to run: see 'vkrdma-run --help'");
    }

    return argv + optind;
}

int main(int argc, char **argv)
{
    int cuda       = 0;
    int layer      = 0;
    run_mpi_t mpi  = RUN_MPI_UNKNOWN;
    char **command = run_parse(argc, argv, &cuda, &layer, &mpi);
    char libdir[PATH_MAX];
    const char *program;
    run_mpi_t linked;

    run_check_transports();
    run_find_libdir(libdir);
    if (!run_exists(libdir, RUN_LIBRARY)) {
        errx(RUN_EXIT_FAILED, "%s is not installed in %s: run 'make install'",
             RUN_LIBRARY, libdir);
    }

    if (strcmp(env_get(VKRDMA_START_VARIABLE, ""), "none") == 0) {
        unsetenv(VKRDMA_START_VARIABLE);
    }

    run_preload(libdir, RUN_LIBRARY);
    program = run_find_program(command[0]);
    linked  = run_keep_own_ucx(program);
    run_preload_mpi(libdir, (mpi != RUN_MPI_UNKNOWN) ? mpi : linked);
    if (cuda) {
        run_take_cuda();
    }
    if (layer) {
        run_add_layer(libdir);
    }

    if (run_exists(libdir, "vkrdma/python")) {
        env_prepend("PYTHONPATH", ":", run_path(libdir, "vkrdma/python"));
    }

    execvp(program, command);
    err((errno == ENOENT) ? RUN_EXIT_NOT_FOUND : RUN_EXIT_CANNOT_RUN,
        "cannot run '%s'", command[0]);
}

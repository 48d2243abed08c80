/*
 * vkrdma-run: starts a program with the plugin loaded into UCX and Open MPI.
 * It links no UCX library, since the program's own decides which module fits.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "env.h"

#include <dirent.h>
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
#include <strings.h>
#include <sys/wait.h>
#include <unistd.h>

/* The exit statuses of env(1) */
#define RUN_EXIT_FAILED     125
#define RUN_EXIT_CANNOT_RUN 126
#define RUN_EXIT_NOT_FOUND  127

#define RUN_MODULE       "libuct_vkrdma.so.0"
#define RUN_SERIES_MAX   24
#define RUN_PLUGIN_SINCE "1.22" /* The first UCX with UCX_PLUGIN_PATH */

static const char run_usage[] =
        "Usage: vkrdma-run [OPTION...] PROGRAM [ARGUMENT...]\n"
        "       mpirun -n 2 vkrdma-run [OPTION...] PROGRAM [ARGUMENT...]\n"
        "\n"
        "Runs PROGRAM with the vk_rdma transport loaded into UCX and Open "
        "MPI.\n"
        "\n"
        "  --cuda       carry CUDA memory too, in place of cuda_copy, "
        "cuda_ipc\n"
        "               and gdr_copy\n"
        "  --ucx=X.Y    use the module for this UCX version (default: the "
        "only\n"
        "               one installed, or the version of ucx_info on PATH)\n"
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

/* Write the major and minor number of a version; 0 if it has none. */
static int run_parse_series(const char *version, char *series)
{
    char major[8], minor[8];
    int end = 0;

    if ((sscanf(version, "%7[0-9].%7[0-9]%n", major, minor, &end) != 2) ||
        (strchr(".\n", version[end]) == NULL)) {
        return 0;
    }

    snprintf(series, RUN_SERIES_MAX, "%s.%s", major, minor);
    return 1;
}

static int run_has_module(const char *libdir, const char *series)
{
    char *name = env_format("vkrdma/ucx-%s/" RUN_MODULE, series);
    int found  = run_exists(libdir, name);

    free(name);
    return found;
}

/* Count the installed modules, and name the series of one. */
static unsigned run_list_series(const char *libdir, char *series)
{
    static const char prefix[] = "ucx-";
    DIR *dir                   = opendir(run_path(libdir, "vkrdma"));
    const struct dirent *entry;
    const char *version;
    unsigned count = 0;

    if (dir == NULL) {
        return 0;
    }

    while ((entry = readdir(dir)) != NULL) {
        if (strncmp(entry->d_name, prefix, strlen(prefix)) == 0) {
            version = entry->d_name + strlen(prefix);
            count += run_has_module(libdir, version) &&
                     run_parse_series(version, series);
        }
    }

    closedir(dir);
    return count;
}

/* Ask the ucx_info on PATH for its major and minor version. */
static int run_ask_series(char *series)
{
    static const char prefix[] = "# Library version: ";
    char *argv[]               = {"ucx_info", "-v", NULL};
    posix_spawn_file_actions_t actions;
    int found = 0;
    char line[256];
    FILE *output;
    int fds[2];
    pid_t pid;
    int error;

    if ((pipe2(fds, O_CLOEXEC) != 0) ||
        ((output = fdopen(fds[0], "r")) == NULL)) {
        err(RUN_EXIT_FAILED, "cannot make a pipe");
    }

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fds[1], STDOUT_FILENO);
    error = posix_spawnp(&pid, argv[0], &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(fds[1]);

    while (fgets(line, sizeof(line), output) != NULL) {
        if (strncmp(line, prefix, strlen(prefix)) == 0) {
            found = run_parse_series(line + strlen(prefix), series);
        }
    }

    fclose(output);
    if (error == 0) {
        waitpid(pid, NULL, 0);
    }

    return found;
}

/* With one module there is nothing to ask: it checks the version itself. */
static void run_choose_series(const char *libdir, char *series)
{
    unsigned count = run_list_series(libdir, series);

    if (count == 0) {
        errx(RUN_EXIT_FAILED,
             "no UCX module is installed in %s/vkrdma: run 'make install'",
             libdir);
    }

    if ((count > 1) && !run_ask_series(series)) {
        errx(RUN_EXIT_FAILED,
             "%s/vkrdma has modules for several versions of UCX, and no "
             "ucx_info on PATH tells which is in use: give --ucx=X.Y",
             libdir);
    }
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

static void run_load_module(const char *libdir, const char *series)
{
    char *dir = env_format("%s/vkrdma/ucx-%s", libdir, series);

    if (!run_has_module(libdir, series)) {
        errx(RUN_EXIT_FAILED,
             "there is no module for UCX %s in %s/vkrdma: build vk_rdma "
             "against that UCX and install it in the same prefix",
             series, libdir);
    }

    if (strverscmp(series, RUN_PLUGIN_SINCE) >= 0) {
        env_append("UCX_PLUGIN_PATH", ":", dir);
    } else {
        run_preload(dir, RUN_MODULE);
        run_preload(dir, "libucx_perftest_vkrdma.so.0");
    }

    free(dir);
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
    static const char *const stock[] = {"cuda", "cuda_copy", "cuda_ipc",
                                        "gdr_copy"};
    const char *tls                  = env_get("UCX_TLS", "all");
    char pattern[32];
    size_t i;

    env_set("UCX_VK_RDMA_CUDA", "on");
    if (strcmp(tls + (*tls == '^'), "all") == 0) {
        env_set("UCX_TLS", "^cuda");
    } else if (*tls != '^') {
        for (i = 0; i < sizeof(stock) / sizeof(*stock); ++i) {
            snprintf(pattern, sizeof(pattern), "\\\\%s", stock[i]);
            env_remove("UCX_TLS", ",", stock[i]);
            env_remove("UCX_TLS", ",", pattern);
        }
    } else if (!env_list_has(tls + 1, ",", "cuda")) {
        env_append("UCX_TLS", ",", "cuda");
    }
}

/* A type that cannot be borrowed is left out, so that the plugin reports it, by
 * its own variable, and not UCX by one that the user has never set. */
static void run_register_whole_allocations(void)
{
    static const char *const types[] = {"ze-device", "rocm", "rdma"};
    const char *name                 = "UCX_MEMTYPE_REG_WHOLE_ALLOC_TYPES";
    const char *borrowed = env_get("UCX_VK_RDMA_MEM_TYPE", "ze-device");
    size_t i;

    env_set_default(name, "cuda"); /* UCX's own default */
    for (i = 0; i < sizeof(types) / sizeof(*types); ++i) {
        if (strcasecmp(borrowed, types[i]) == 0) {
            env_append(name, ",", types[i]);
        }
    }
}

static void run_select_accelerator(const char *dir)
{
    const char *name = "OMPI_MCA_mca_base_component_path";

    /* The variable replaces Open MPI's default path, so repeat that */
    env_set_default(name, "SYSTEM_DEFAULT:USER_DEFAULT");
    env_prepend(name, ":", dir);
    env_set_default("OMPI_MCA_accelerator", "vkrdma,null");
}

/* HCOLL and UCC touch a Vulkan address with the CPU, and HPC-X has them on. The
 * wrappers give them host copies, so they can stay on in a job of several
 * programs: a rank that had them on alone would hang in MPI_Init. */
static void run_turn_off_collectives(int has_wrappers)
{
    if (!has_wrappers || (strcmp(env_get("OMPI_NUM_APP_CTX", "1"), "1") == 0)) {
        env_set_default("OMPI_MCA_coll_hcoll_enable", "0");
        env_set_default("OMPI_MCA_coll_ucc_enable", "0");
    }
}

static void run_configure_mpi(const char *libdir)
{
    char *dir        = env_format("%s/vkrdma/openmpi", libdir);
    int has_wrappers = run_exists(dir, "mca_accelerator_vkrdma.so");

    env_set_default("OMPI_MCA_pml", "ucx");
    env_set_default("OMPI_MCA_osc", "ucx");
    /* Open MPI otherwise takes UCX only beside a Mellanox NIC */
    env_set_default("OMPI_MCA_pml_ucx_tls", "any");
    env_set_default("OMPI_MCA_pml_ucx_devices", "any");

    run_turn_off_collectives(has_wrappers);
    if (has_wrappers) {
        run_select_accelerator(dir);
    }

    run_preload(libdir, "libvkrdma_mpi.so.0");
    free(dir);
}

/* Returns the program's arguments. */
static char **run_parse(int argc, char **argv, int *cuda_p, char *series)
{
    static const struct option options[] = {{"cuda", no_argument, NULL, 'c'},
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
        case 'u':
            if (!run_parse_series(optarg, series)) {
                errx(RUN_EXIT_FAILED,
                     "'%s' is not a version of UCX: write one like --ucx=1.18",
                     optarg);
            }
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
    char series[RUN_SERIES_MAX] = "";
    int cuda                    = 0;
    char **command              = run_parse(argc, argv, &cuda, series);
    char libdir[PATH_MAX];

    run_check_transports();
    run_find_libdir(libdir);
    if (*series == '\0') {
        run_choose_series(libdir, series);
    }

    run_preload(libdir, "libvkrdma_ucx.so.0");
    run_load_module(libdir, series);
    run_register_whole_allocations();
    run_configure_mpi(libdir);
    if (cuda) {
        run_take_cuda();
    }

    if (run_exists(libdir, "vkrdma/python")) {
        env_prepend("PYTHONPATH", ":", run_path(libdir, "vkrdma/python"));
    }

    execvp(command[0], command);
    err((errno == ENOENT) ? RUN_EXIT_NOT_FOUND : RUN_EXIT_CANNOT_RUN,
        "cannot run '%s'", command[0]);
}

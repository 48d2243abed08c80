/*
 * Buffer objects, their placement and their compression; see kernel.h.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "kernel.h"
#include "manner.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <unistd.h>

/* A page counts as compressible if this part of it repeats one word. Its
 * compressed form has a token in there, away from where messages begin. */
#define FAULTS_PAGE        4096
#define FAULTS_TILE_OFFSET 1280
#define FAULTS_TILE_SIZE   256
#define FAULTS_TOKEN_INDEX 7

#define FAULTS_LARGE (2 << 20)

struct faults_object {
    LIST_ENTRY(faults_object) link;
    size_t size;
    int in_video;
    int is_compressed;
    ino_t inode; /* Of its fds; 0 before the first */
    char *pages; /* Set while a NIC sees the compressed form */
};

static pthread_mutex_t faults_kernel_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, faults_object) faults_objects;
static unsigned faults_compressed_count; /* Of those with "pages" */

/* Two fds of one client, as libdrm keeps. They exceed 2 once they are open. */
static atomic_int faults_drm_fds[2];

static void faults_kernel_open_once(void)
{
    faults_drm_fds[0] = open("/dev/null", O_RDWR | O_CLOEXEC);
    faults_drm_fds[1] = fcntl(faults_drm_fds[0], F_DUPFD_CLOEXEC, 0);
}

void faults_kernel_open(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (faults_mesa() != NULL) {
        pthread_once(&once, faults_kernel_open_once);
    }
}

/* No token is valid in another place, so a copy of one stays wrong. */
static void faults_object_convert(const faults_object_t *object, int compress)
{
    uint64_t *tile, token;

    for (size_t page = 0;
         (object->pages != NULL) && ((page + FAULTS_PAGE) <= object->size);
         page += FAULTS_PAGE) {
        tile  = (uint64_t *)(object->pages + page + FAULTS_TILE_OFFSET);
        token = ((object->inode << 36) + page + 1) * 0x9e3779b97f4a7c15;
        if (compress && !memcmp(tile, (char *)tile + 4, FAULTS_TILE_SIZE - 4)) {
            tile[FAULTS_TOKEN_INDEX] = token;
        } else if (!compress && (tile[FAULTS_TOKEN_INDEX] == token)) {
            tile[FAULTS_TOKEN_INDEX] = tile[FAULTS_TOKEN_INDEX - 1];
        }
    }
}

static void faults_objects_convert(int compress)
{
    for (faults_object_t *object = LIST_FIRST(&faults_objects); object != NULL;
         object                  = LIST_NEXT(object, link)) {
        faults_object_convert(object, compress);
    }
}

int faults_kernel_expand(void)
{
    pthread_mutex_lock(&faults_kernel_lock);
    if (faults_compressed_count == 0) {
        pthread_mutex_unlock(&faults_kernel_lock);
        return 0;
    }

    faults_objects_convert(0);
    return 1;
}

void faults_kernel_compress(void)
{
    faults_objects_convert(1);
    pthread_mutex_unlock(&faults_kernel_lock);
}

/* The lock is held. */
static void faults_object_decompress(faults_object_t *object)
{
    if (object->pages != NULL) {
        faults_object_convert(object, 0);
        munmap(object->pages, object->size);
        object->pages = NULL;
        --faults_compressed_count;
    }
}

faults_object_t *faults_object_new(size_t size, uint32_t type)
{
    faults_object_t *object;

    if (faults_mesa() == NULL) {
        return NULL;
    }

    object = calloc(1, sizeof(*object));
    if (object == NULL) {
        abort();
    }

    object->size          = size + (-size % FAULTS_PAGE);
    object->is_compressed = faults_type_is_compressed(type);
    object->in_video      = !!(faults_type_flags(type) &
                          VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
    pthread_mutex_lock(&faults_kernel_lock);
    LIST_INSERT_HEAD(&faults_objects, object, link);
    pthread_mutex_unlock(&faults_kernel_lock);
    return object;
}

void faults_object_export(faults_object_t *object, int fd)
{
    struct stat file;

    if ((object != NULL) && (fstat(fd, &file) == 0)) {
        pthread_mutex_lock(&faults_kernel_lock);
        object->inode = file.st_ino;
        pthread_mutex_unlock(&faults_kernel_lock);
    }
}

void faults_object_free(faults_object_t *object)
{
    if (object != NULL) {
        pthread_mutex_lock(&faults_kernel_lock);
        faults_object_decompress(object);
        LIST_REMOVE(object, link);
        pthread_mutex_unlock(&faults_kernel_lock);
        free(object);
    }
}

/* Whether this is the NIC's first registration, and is to mislead. */
static int faults_is_disturbed(const char *nic)
{
    static char seen[256];

    if (!faults_setting_is("FAULTS_DISTURB", "y") || strstr(seen, nic)) {
        return 0;
    }

    strncat(seen, nic, sizeof(seen) - strlen(seen) - 1);
    return 1;
}

/* After amdgpu_dma_buf_map() and xe_dma_buf_map(). Only video memory is ever
 * compressed. The lock is held. */
static void
faults_object_attach(faults_object_t *object, int fd, const char *nic)
{
    int moves = faults_setting_is("FAULTS_NO_P2P", "all") ||
                faults_setting_is("FAULTS_NO_P2P", nic) ||
                (faults_setting_is("FAULTS_NO_P2P", "large") &&
                 (object->size > FAULTS_LARGE));

    if (moves != faults_is_disturbed(nic)) {
        object->in_video = 0;
        faults_object_decompress(object);
    } else if (object->in_video && object->is_compressed &&
               (object->pages == NULL)) {
        object->pages = mmap(NULL, object->size, PROT_READ | PROT_WRITE,
                             MAP_SHARED, fd, 0);
        if (object->pages == MAP_FAILED) {
            abort();
        }

        ++faults_compressed_count;
        faults_object_convert(object, 1);
    }
}

void faults_kernel_attach(int fd, const char *nic)
{
    struct stat file;

    if (fstat(fd, &file) != 0) {
        return;
    }

    pthread_mutex_lock(&faults_kernel_lock);
    for (faults_object_t *object = LIST_FIRST(&faults_objects); object != NULL;
         object                  = LIST_NEXT(object, link)) {
        if (object->inode == file.st_ino) {
            faults_object_attach(object, fd, nic);
        }
    }
    pthread_mutex_unlock(&faults_kernel_lock);
}

/* As drm_print_memory_stats() does, in the largest unit that is exact. */
static void faults_print_region(FILE *out, const char *region, size_t bytes)
{
    static const char *const keys[] = {"total", "resident"};
    int is_mib                      = !(bytes % (1 << 20));

    for (int i = 0; i < 2; ++i) {
        fprintf(out, "drm-%s-%s:\t%zu%s\n", keys[i], region,
                bytes >> (is_mib ? 20 : 10),
                (bytes == 0) ? "" : (is_mib ? " MiB" : " KiB"));
    }
}

static void faults_print_fdinfo(FILE *out)
{
    int is_amd      = !strcmp(faults_mesa()->kernel_driver, "amdgpu");
    size_t bytes[2] = {0, 0}; /* By in_video */

    pthread_mutex_lock(&faults_kernel_lock);
    for (faults_object_t *object = LIST_FIRST(&faults_objects); object != NULL;
         object                  = LIST_NEXT(object, link)) {
        bytes[object->in_video] += object->size;
    }
    pthread_mutex_unlock(&faults_kernel_lock);

    fprintf(out,
            "pos:\t0\nflags:\t02100002\ndrm-driver:\t%s\ndrm-client-id:\t7\n"
            "drm-pdev:\t0000:00:01.0\n",
            faults_mesa()->kernel_driver);
    if (faults_setting_is("FAULTS_FDINFO", "none")) {
        return;
    }

    if (!faults_setting_is("FAULTS_FDINFO", "legacy")) {
        faults_print_region(out, is_amd ? "cpu" : "system", 0);
        faults_print_region(out, "gtt", bytes[0]);
        faults_print_region(out, is_amd ? "vram" : "vram0", bytes[1]);
    }

    if (is_amd) {
        fprintf(out,
                "drm-memory-vram:\t%zu KiB\ndrm-memory-gtt: \t%zu KiB\n"
                "drm-memory-cpu: \t0 KiB\namd-requested-vram:\t%zu KiB\n",
                bytes[1] >> 10, bytes[0] >> 10, (bytes[0] + bytes[1]) >> 10);
    }
}

static int faults_is_drm_fdinfo(const char *path)
{
    static const char prefix[] = "/proc/self/fdinfo/";
    long fd;

    if (strncmp(path, prefix, strlen(prefix)) != 0) {
        return 0;
    }

    fd = strtol(path + strlen(prefix), NULL, 10);
    return (fd > STDERR_FILENO) &&
           ((fd == faults_drm_fds[0]) || (fd == faults_drm_fds[1]));
}

FAULTS_EXPORT FILE *fopen(const char *filename, const char *modes)
{
    FILE *stream;

    if (!faults_is_drm_fdinfo(filename)) {
        return ((__typeof__(fopen) *)dlsym(RTLD_NEXT, "fopen"))(filename,
                                                                modes);
    }

    stream = fmemopen(NULL, FAULTS_PAGE, "w+");
    if (stream != NULL) {
        faults_print_fdinfo(stream);
        rewind(stream);
    }

    return stream;
}

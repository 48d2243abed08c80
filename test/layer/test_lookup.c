/*
 * Capture, and the look-ups that are refused, in one rank. With --off there is
 * no layer. With --above a validation layer sees the program's calls, so none
 * may be invalid. With --card the fault layer imitates a GPU. With
 * --refused=TEXT the driver refuses one of the layer's changes. With --narrow
 * it gives external buffers no mappable video memory.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "checks.h"

#include "doubles/faults/faults.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#define SIZE    (64 * TEST_KIB)
#define THREADS 4
#define ROUNDS  25

static app_t app;
static void *address;

static ucs_status_t look_up(VkBuffer buffer)
{
    return vkrdma_vk_buffer_address(app.device, buffer, &address);
}

static app_buffer_t make(size_t size)
{
    return app_buffer(&app, size, APP_STORAGE, APP_LOCAL, 0);
}

static void round_trip(VkBuffer buffer)
{
    test_pattern(app.mapped, SIZE, 1);
    app_upload(&app, buffer, SIZE);
    memset(app.mapped, 0, SIZE);
    app_download(&app, buffer, SIZE);
    job_verify(app.mapped, SIZE, 1);
}

static void without_the_layer(void)
{
    static const char cure[] = "vkrdma-run --layer";
    vkrdma_vk_captured_t captured;
    vkrdma_vk_device_h device;
    size_t count;

    check_refused(look_up(app.host.buffer), UCS_ERR_UNSUPPORTED, cure);
    check_refused(vkrdma_vk_device_get(app.device, &device),
                  UCS_ERR_UNSUPPORTED, cure);
    check_refused(vkrdma_vk_translate(NULL, 4096, &address),
                  UCS_ERR_UNSUPPORTED, cure);
    job_check(vkrdma_vk_capture_begin(0) == UCS_OK);
    check_refused(vkrdma_vk_capture_end(&captured, 1, &count),
                  UCS_ERR_UNSUPPORTED, cure);
    job_report("without the layer, each call names the cure");
}

/* The memory is allocated for an image, and then serves a buffer too. */
static void on_a_driver_that_refuses(const char *cause)
{
    const VkImageCreateInfo info = app_image_info(VK_FORMAT_R8_UNORM,
                                                  (VkExtent3D){512, 512, 1});
    VkMemoryRequirements needs;
    app_buffer_t made;
    VkImage image;

    APP_CHECK(vkCreateImage(app.device, &info, NULL, &image));
    vkGetImageMemoryRequirements(app.device, image, &needs);
    made.memory = app_allocate(&app, &needs, APP_LOCAL, NULL);
    made.buffer = app_unbound(&app, SIZE, APP_STORAGE, 0);
    APP_CHECK(vkBindImageMemory(app.device, image, made.memory, 0));
    APP_CHECK(vkBindBufferMemory(app.device, made.buffer, made.memory, 0));
    round_trip(made.buffer);
    check_refused(look_up(made.buffer), UCS_ERR_UNSUPPORTED, cause);
    vkDestroyImage(app.device, image, NULL);
    app_destroy(&app, made);
    job_report(
            "the program's calls succeed, and the look-up says why it fails");
}

/* A queue begins with the same pointer as its device. */
static void the_spare_queue(void)
{
    faults_t *controls = dlsym(RTLD_DEFAULT, "faults");
    app_buffer_t made  = make(SIZE);
    uint32_t *words    = (uint32_t *)app.mapped;
    VkQueue queue;

    job_require((controls != NULL) && (look_up(made.buffer) == UCS_OK));
    for (uint32_t i = 0; i < SIZE / 4; ++i) {
        words[i] = i;
    }
    app_upload(&app, made.buffer, SIZE);
    controls->last_queue = NULL;
    job_check(vkrdma_reduce(address, address, address, SIZE / 4,
                            VKRDMA_TYPE_UINT32, VKRDMA_OPERATOR_SUM) == UCS_OK);
    queue = controls->last_queue;
    job_check((queue != NULL) && (queue != app.queue) &&
              (*(void **)queue == *(void **)app.device));
    app_download(&app, made.buffer, SIZE);
    for (uint32_t i = 0; i < SIZE / 4; ++i) {
        job_check(words[i] == 2 * i);
    }
    app_destroy(&app, made);
    job_report("a reduction runs on a spare queue, beside one of family %u",
               app_family);
}

static void bad_arguments(void)
{
    check_refused(look_up(VK_NULL_HANDLE), UCS_ERR_INVALID_PARAM, "buffer");
    check_refused(vkrdma_vk_buffer_address(app.device, app.host.buffer, NULL),
                  UCS_ERR_INVALID_PARAM, "address_p");
    check_refused(vkrdma_vk_buffer_address((VkDevice)app.queue, app.host.buffer,
                                           &address),
                  UCS_ERR_INVALID_PARAM, "unknown VkDevice");
    job_check(address == NULL);
    job_report("bad arguments are refused");
}

static void a_buffers_life(void)
{
    app_buffer_t made = {app_unbound(&app, SIZE, APP_STORAGE, 0)}, next;
    VkMemoryRequirements needs;

    check_refused(look_up(made.buffer), UCS_ERR_UNSUPPORTED, "not bound");
    vkGetBufferMemoryRequirements(app.device, made.buffer, &needs);
    made.memory = app_allocate(&app, &needs, APP_LOCAL, NULL);
    APP_CHECK(vkBindBufferMemory(app.device, made.buffer, made.memory, 0));
    job_check(look_up(made.buffer) == UCS_OK);
    check_refused(vkrdma_deregister(address), UCS_ERR_INVALID_PARAM,
                  "use vkFreeMemory");

    /* The next allocation may well get the same handle. */
    vkFreeMemory(app.device, made.memory, NULL);
    next = make(SIZE);
    check_refused(look_up(made.buffer), UCS_ERR_UNSUPPORTED, "has been freed");
    app_destroy(&app, next);
    vkDestroyBuffer(app.device, made.buffer, NULL);
    if (!job_option("--above")) {
        check_refused(look_up(made.buffer), UCS_ERR_NO_ELEM, "destroyed");
    }
    job_report("a buffer has an address only while it has memory");
}

static void bind_sparse(VkBuffer sparse, VkDeviceMemory memory, size_t size)
{
    const VkSparseMemoryBind range         = {.size = size, .memory = memory};
    const VkSparseBufferMemoryBindInfo one = {sparse, 1, &range};
    const VkBindSparseInfo bind = {VK_STRUCTURE_TYPE_BIND_SPARSE_INFO,
                                   .bufferBindCount = 1, .pBufferBinds = &one};

    APP_CHECK(vkQueueBindSparse(app.queue, 1, &bind, VK_NULL_HANDLE));
    APP_CHECK(vkQueueWaitIdle(app.queue));
}

/* It gets memory that was allocated for it, and then exportable memory. */
static void a_sparse_buffer(void)
{
    VkBuffer sparse = app_unbound(&app, SIZE, APP_STORAGE,
                                  VK_BUFFER_CREATE_SPARSE_BINDING_BIT);
    VkMemoryRequirements needs;
    VkDeviceMemory memory;
    app_buffer_t later;

    vkGetBufferMemoryRequirements(app.device, sparse, &needs);
    memory = app_allocate(&app, &needs, APP_LOCAL, NULL);
    bind_sparse(sparse, memory, needs.size);
    round_trip(sparse);
    check_refused(look_up(sparse), UCS_ERR_UNSUPPORTED, "it is sparse");

    later = make(needs.size);
    job_check(look_up(later.buffer) == UCS_OK);
    bind_sparse(sparse, later.memory, needs.size);
    round_trip(sparse);
    app_destroy(&app, (app_buffer_t){sparse, memory});
    app_destroy(&app, later);
    job_report("a sparse buffer works, and is refused");
}

static void host_memory(void)
{
    if (app_type(&app, UINT32_MAX, VK_MEMORY_PROPERTY_HOST_CACHED_BIT,
                 APP_LOCAL) >= 0) {
        check_refused(look_up(app.host.buffer), UCS_ERR_UNSUPPORTED,
                      "not device-local");
    } else {
        job_check(look_up(app.host.buffer) == UCS_OK);
        job_fill(address, SIZE, 2);
        job_verify(app.mapped, SIZE, 2);
    }
    job_report("mapped memory has an address if it is device-local");
}

/* It ends the program if the buffer cannot have such memory. */
static void mappable_video_memory(void)
{
    const VkMemoryPropertyFlags wanted = APP_LOCAL |
                                         VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT;
    app_buffer_t made;

    if (app_type(&app, UINT32_MAX, wanted, 0) < 0) {
        job_report("mappable video memory # SKIP the GPU has none");
        return;
    }

    made = app_buffer(&app, SIZE, VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT, wanted,
                      0);
    if (job_option("--narrow")) {
        check_refused(look_up(made.buffer), UCS_ERR_UNSUPPORTED,
                      "add TRANSFER_DST");
    }
    app_destroy(&app, made);
    job_report(
            "a buffer that only the host writes keeps mappable video memory");
}

static void *make_elsewhere(void *made)
{
    *(app_buffer_t *)made = make(SIZE);
    return NULL;
}

static void a_capture(void)
{
    app_buffer_t made[THREADS + 3];
    vkrdma_vk_captured_t captured[THREADS];
    pthread_t thread;
    size_t count;

    made[THREADS] = make(SIZE);
    job_check(vkrdma_vk_capture_begin(VK_BUFFER_USAGE_STORAGE_BUFFER_BIT) ==
              UCS_OK);
    check_refused(vkrdma_vk_capture_begin(0), UCS_ERR_BUSY, "already");
    for (int i = 0; i < THREADS; ++i) {
        made[i] = make(SIZE + i);
    }

    app_destroy(&app, make(SIZE));
    made[THREADS + 1] = app_buffer(&app, SIZE, APP_TRANSFER, APP_LOCAL, 0);
    job_require(
            !pthread_create(&thread, NULL, make_elsewhere, &made[THREADS + 2]));
    pthread_join(thread, NULL);
    job_require(vkrdma_vk_capture_end(captured, THREADS, &count) == UCS_OK);
    job_require(count == THREADS);
    for (int i = 0; i < THREADS; ++i) {
        job_check(look_up(made[i].buffer) == UCS_OK);
        job_check(captured[i].address == address);
        job_check(captured[i].size == SIZE + i);
        job_check(captured[i].device == app.device);
        job_check(captured[i].usage == APP_STORAGE);
    }

    for (size_t i = 0; i < TEST_COUNT(made); ++i) {
        app_destroy(&app, made[i]);
    }
    job_report("a capture has this thread's live buffers of a usage, in order");
}

static void failed_captures(void)
{
    vkrdma_vk_captured_t captured = {0};
    app_buffer_t made;
    size_t count = 9;

    job_check(vkrdma_vk_capture_begin(0) == UCS_OK);
    made = make(SIZE);
    check_refused(vkrdma_vk_capture_end(&captured, 0, &count),
                  UCS_ERR_BUFFER_TOO_SMALL, "room for 0");
    check_refused(vkrdma_vk_capture_end(&captured, 1, &count), UCS_ERR_NO_ELEM,
                  "not capturing");
    app_destroy(&app, made);

    job_check(vkrdma_vk_capture_begin(0) == UCS_OK);
    made.buffer = app_unbound(&app, SIZE, APP_STORAGE, 0);
    check_refused(vkrdma_vk_capture_end(&captured, 1, &count),
                  UCS_ERR_UNSUPPORTED, "not bound");
    vkDestroyBuffer(app.device, made.buffer, NULL);
    job_check((count == 9) && (captured.size == 0));

    job_check(vkrdma_vk_capture_begin(0) == UCS_OK);
    job_check(vkrdma_vk_capture_end(&captured, 1, &count) == UCS_OK);
    job_check(count == 0);
    job_report("a capture that fails has ended, and has written nothing");
}

static struct {
    VkBuffer buffer;
    void *_Atomic address;
} shared;

static void *churn(void *unused)
{
    vkrdma_vk_captured_t captured;
    void *found, *first = NULL;
    app_buffer_t made;
    size_t count;

    job_require(vkrdma_vk_buffer_address(app.device, shared.buffer, &found) ==
                UCS_OK);
    job_check(atomic_compare_exchange_strong(&shared.address, &first, found) ||
              (first == found));
    for (int i = 0; i < ROUNDS; ++i) {
        job_check(vkrdma_vk_capture_begin(0) == UCS_OK);
        made = make(SIZE);
        job_require(vkrdma_vk_capture_end(&captured, 1, &count) == UCS_OK);
        job_fill(captured.address, SIZE, (uintptr_t)&made + i);
        job_verify(captured.address, SIZE, (uintptr_t)&made + i);
        app_destroy(&app, made);
    }
    return NULL;
}

static void threads(void)
{
    app_buffer_t made = make(SIZE);
    pthread_t all[THREADS];

    shared.buffer = made.buffer;
    for (int i = 0; i < THREADS; ++i) {
        job_require(!pthread_create(&all[i], NULL, churn, NULL));
    }
    for (int i = 0; i < THREADS; ++i) {
        pthread_join(all[i], NULL);
    }
    app_destroy(&app, made);
    job_report("threads make the first look-up at once, and capture apart");
}

int main(int argc, char **argv)
{
    job_init(argc, argv, MPI_THREAD_SINGLE);
    app_open(&app, VK_API_VERSION_1_0, NULL);
    if (job_option("--off")) {
        without_the_layer();
    } else if (job_option("--refused=")) {
        on_a_driver_that_refuses(job_option("--refused="));
    } else if (job_option("--narrow")) {
        mappable_video_memory();
        a_buffers_life();
    } else {
        bad_arguments();
        threads();
        a_buffers_life();
        if (job_option("--card")) {
            the_spare_queue();
        } else if (!app.features.sparseBinding) {
            job_report("a sparse buffer # SKIP the GPU has none");
        } else {
            a_sparse_buffer();
        }
        host_memory();
        mappable_video_memory();
        a_capture();
        failed_captures();
    }

    if (job_option("--card")) {
        app_close(&app);
        app_family = 1; /* The one that only computes, which ggml takes */
        app_open(&app, VK_API_VERSION_1_0, NULL);
        the_spare_queue();
    }

    app_close(&app);
    return job_finish();
}

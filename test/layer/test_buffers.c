/*
 * A plain program's buffers cross two ranks under the layer. The program's own
 * queue writes them and reads them back. checks.h has the options for the
 * route.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "checks.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#define SIZE   (2 * TEST_MIB)
#define START  (300 * TEST_KIB + 1) /* Of the message, in a buffer */
#define LENGTH (TEST_MIB + 3)
#define PARTS  3

static app_t old, recent; /* Of Vulkan 1.0 and of 1.2 */
static uint8_t expected[SIZE];

static char *address_of(const app_t *app, VkBuffer buffer)
{
    void *address;

    job_require(vkrdma_vk_buffer_address(app->device, buffer, &address) ==
                UCS_OK);
    return address;
}

static void fill(const app_t *app, VkBuffer buffer, uint64_t seed)
{
    test_pattern(app->mapped, SIZE, seed);
    app_upload(app, buffer, SIZE);
}

static void verify(const app_t *app, VkBuffer buffer)
{
    app_download(app, buffer, SIZE);
    job_expect(app->mapped, expected, SIZE);
}

/* What rank 1's buffer holds once it has the middle of rank 0's. */
static void expect_message(void)
{
    static uint8_t sent[SIZE];

    test_pattern(sent, SIZE, 0);
    test_pattern(expected, SIZE, job_rank);
    memcpy(expected + START, sent + START, LENGTH);
}

static void start(char *address, MPI_Request *request)
{
    if (job_rank == 0) {
        MPI_Isend(address + START, LENGTH, MPI_BYTE, 1, 0, MPI_COMM_WORLD,
                  request);
    } else {
        MPI_Irecv(address + START, LENGTH, MPI_BYTE, 0, 0, MPI_COMM_WORLD,
                  request);
    }
}

static void cross(const app_t *app, VkBuffer buffer, char *address)
{
    check_counters_t before;
    MPI_Request request;

    fill(app, buffer, job_rank);
    before = check_counters();
    start(address, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_route(before, LENGTH);
    expect_message();
    verify(app, buffer);
}

/* Make room in a block, and return where. */
static size_t append(VkMemoryRequirements *block, VkMemoryRequirements part)
{
    const size_t unit   = 128 * TEST_KIB; /* Above any bufferImageGranularity */
    const size_t offset = block->size;

    job_require(part.alignment <= unit);
    block->size += (part.size + unit - 1) / unit * unit;
    block->memoryTypeBits &= part.memoryTypeBits;
    return offset;
}

static void a_block_of_buffers_and_an_image(void)
{
    const VkImageCreateInfo info = app_image_info(VK_FORMAT_R8G8B8A8_UNORM,
                                                  (VkExtent3D){64, 64, 1});
    VkMemoryRequirements needs, block = {.memoryTypeBits = UINT32_MAX};
    VkBuffer buffers[PARTS];
    size_t offsets[PARTS];
    VkDeviceMemory memory;
    VkImage image;

    APP_CHECK(vkCreateImage(old.device, &info, NULL, &image));
    vkGetImageMemoryRequirements(old.device, image, &needs);
    (void)append(&block, needs);
    for (int i = 0; i < PARTS; ++i) {
        buffers[i] = app_unbound(&old, SIZE, APP_STORAGE, 0);
        vkGetBufferMemoryRequirements(old.device, buffers[i], &needs);
        offsets[i] = append(&block, needs);
    }

    memory = app_allocate(&old, &block, APP_LOCAL, NULL);
    APP_CHECK(vkBindImageMemory(old.device, image, memory, 0));
    for (int i = 0; i < PARTS; ++i) {
        APP_CHECK(
                vkBindBufferMemory(old.device, buffers[i], memory, offsets[i]));
        fill(&old, buffers[i], 7);
    }

    cross(&old, buffers[1], address_of(&old, buffers[1]));
    job_check(address_of(&old, buffers[2]) - address_of(&old, buffers[0]) ==
              (ptrdiff_t)(offsets[2] - offsets[0]));
    test_pattern(expected, SIZE, 7);
    verify(&old, buffers[0]);
    verify(&old, buffers[2]);
    for (int i = 0; i < PARTS; ++i) {
        vkDestroyBuffer(old.device, buffers[i], NULL);
    }
    vkDestroyImage(old.device, image, NULL);
    vkFreeMemory(old.device, memory, NULL);
    job_report("Vulkan 1.0 sends from the middle of a sub-allocated buffer");
}

static void dedicated(VkBufferUsageFlags usage)
{
    app_buffer_t made = app_buffer(&recent, SIZE, usage, APP_LOCAL, 1);

    cross(&recent, made.buffer, address_of(&recent, made.buffer));
    app_destroy(&recent, made);
    job_report("a second device sends a dedicated buffer of usage 0x%x", usage);
}

static void a_device_address(void)
{
    app_buffer_t made =
            app_buffer(&recent, SIZE,
                       APP_STORAGE | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT,
                       APP_LOCAL, 0);
    const VkBufferDeviceAddressInfo info = {
            VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, NULL, made.buffer};
    const VkDeviceAddress base = vkGetBufferDeviceAddress(recent.device, &info);
    void *first, *last;

    job_require(vkrdma_vk_translate(NULL, base, &first) == UCS_OK);
    job_require(vkrdma_vk_translate(recent.device, base + SIZE - 1, &last) ==
                UCS_OK);
    job_check(last == (char *)first + SIZE - 1);
    cross(&recent, made.buffer, first);
    check_refused(vkrdma_vk_translate(NULL, base + SIZE, &last),
                  UCS_ERR_NO_ELEM, "no live buffer");
    check_refused(vkrdma_vk_translate(old.device, base, &last), UCS_ERR_NO_ELEM,
                  "no live buffer");
    app_destroy(&recent, made);
    check_refused(vkrdma_vk_translate(NULL, base, &last), UCS_ERR_NO_ELEM,
                  "no live buffer");
    job_report("a buffer is found by its device address");
}

static void a_reduction(void)
{
    app_buffer_t made     = app_buffer(&old, SIZE, APP_STORAGE, APP_LOCAL, 0);
    const uint64_t before = job_counter(VKRDMA_COUNTER_REDUCE);
    const uint64_t staged = job_counter(VKRDMA_COUNTER_STAGED);
    MPI_Request request;

    fill(&old, made.buffer, job_rank);
    MPI_Allreduce(old.mapped, expected, SIZE / 4, MPI_UINT32_T, MPI_SUM,
                  MPI_COMM_WORLD);
    MPI_Iallreduce(MPI_IN_PLACE, address_of(&old, made.buffer), SIZE / 4,
                   MPI_UINT32_T, MPI_SUM, MPI_COMM_WORLD, &request);
    APP_CHECK(vkDeviceWaitIdle(old.device));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    job_check(job_counter(VKRDMA_COUNTER_REDUCE) == before + SIZE);
    job_check(job_option("--staged") ||
              (job_counter(VKRDMA_COUNTER_STAGED) == staged));
    verify(&old, made.buffer);
    app_destroy(&old, made);
    job_report("MPI_Allreduce sums the buffers where they lie");
}

static void hand_over(vkrdma_vk_device_h device, VkBuffer buffer)
{
    const vkrdma_vk_range_t range = {buffer, 0, VK_WHOLE_SIZE, 0};

    app_begin(&old);
    job_check(vkrdma_vk_cmd_release(device, old.commands, &range) == UCS_OK);
    app_run(&old);
    app_begin(&old);
    job_check(vkrdma_vk_cmd_acquire(device, old.commands, &range) == UCS_OK);
    app_run(&old);
}

static void the_librarys_buffers(void)
{
    const vkrdma_vk_buffer_params_t params = {.size  = SIZE,
                                              .usage = APP_STORAGE};
    vkrdma_vk_device_h device;
    VkBuffer created, opened;
    void *address;

    job_require(vkrdma_vk_device_get(old.device, &device) == UCS_OK);
    job_require(vkrdma_vk_buffer_create(device, &params, &created, &address) ==
                UCS_OK);
    hand_over(device, created);
    cross(&old, created, address);
    job_require(vkrdma_vk_buffer_open(device, address, &params, &opened) ==
                UCS_OK);
    verify(&old, opened);
    check_refused(vkrdma_vk_buffer_address(old.device, created, &address),
                  UCS_ERR_UNSUPPORTED, "is imported");
    job_check(vkrdma_vk_buffer_destroy(device, opened) == UCS_OK);
    job_check(vkrdma_vk_buffer_destroy(device, created) == UCS_OK);
    check_refused(vkrdma_vk_device_detach(device), UCS_ERR_INVALID_PARAM,
                  "vkDestroyDevice does that");
    job_report("the calls that need a device's handle take the layer's");
}

static ucs_status_t copy_word(void *words)
{
    return vkrdma_memcpy((char *)words + 4, words, 4);
}

static VkSemaphore timeline(void)
{
    const VkSemaphoreTypeCreateInfo type = {
            VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO, NULL,
            VK_SEMAPHORE_TYPE_TIMELINE};
    const VkSemaphoreCreateInfo info = {VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO,
                                        &type};
    VkSemaphore semaphore;

    APP_CHECK(vkCreateSemaphore(recent.device, &info, NULL, &semaphore));
    return semaphore;
}

/* The queue writes a word, the sequence copies it, and the queue reads both. */
static void a_sequence(void)
{
    app_buffer_t made = app_buffer(&recent, SIZE, APP_STORAGE, APP_LOCAL, 0);
    const vkrdma_operation_t copy = {.arg   = address_of(&recent, made.buffer),
                                     .start = copy_word,
                                     .test  = copy_word};
    VkSemaphoreSignalInfo signal  = {VK_STRUCTURE_TYPE_SEMAPHORE_SIGNAL_INFO,
                                     NULL, timeline(), 1};
    VkSemaphore done              = timeline();
    vkrdma_sequence_h sequence;
    vkrdma_vk_device_h device;
    uint64_t value;

    job_require(vkrdma_vk_device_get(recent.device, &device) == UCS_OK);
    job_require(vkrdma_sequence_create(&sequence) == UCS_OK);
    job_check(vkrdma_sequence_wait_semaphore(sequence, device, signal.semaphore,
                                             1, 0) == UCS_OK);
    job_check(vkrdma_sequence_start(sequence, &copy) == UCS_OK);
    job_check(vkrdma_sequence_signal_semaphore(sequence, device, done, 5, 0) ==
              UCS_OK);
    job_check(vkrdma_sequence_submit(sequence, 1) == UCS_OK);

    fill(&recent, made.buffer, 3);
    APP_CHECK(vkSignalSemaphore(recent.device, &signal));
    job_check(vkrdma_sequence_synchronize(sequence, INFINITY) == UCS_OK);
    APP_CHECK(vkGetSemaphoreCounterValue(recent.device, done, &value));
    job_check(value == 5);
    test_pattern(expected, SIZE, 3);
    memcpy(expected + 4, expected, 4);
    verify(&recent, made.buffer);

    vkrdma_sequence_destroy(sequence);
    vkDestroySemaphore(recent.device, signal.semaphore, NULL);
    vkDestroySemaphore(recent.device, done, NULL);
    app_destroy(&recent, made);
    job_report("a sequence waits for the program's semaphore, and signals one");
}

/* One rank frees its memory, and may destroy its device, before the other has
 * begun its half of the transfer. */
static void freed_in_flight(int rank, int with_device)
{
    vkrdma_mem_attr_t attr = {.field_mask = VKRDMA_MEM_ATTR_FIELD_KIND};
    app_t own, *app = with_device ? &own : &old;
    MPI_Request request;
    app_buffer_t made;
    char *address;

    if (with_device) {
        app_open(&own, VK_API_VERSION_1_0, NULL);
    }

    made    = app_buffer(app, SIZE, APP_STORAGE, APP_LOCAL, 0);
    address = address_of(app, made.buffer);
    fill(app, made.buffer, job_rank);
    if (job_rank == rank) {
        start(address, &request);
    } else {
        MPI_Barrier(MPI_COMM_WORLD);
        start(address, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        expect_message();
        verify(app, made.buffer);
    }

    app_destroy(app, made);
    if (with_device) {
        app_close(&own);
    }

    if (job_rank == rank) {
        /* A later buffer must neither be sent nor written. */
        made = app_buffer(&old, SIZE, APP_STORAGE, APP_LOCAL, 0);
        fill(&old, made.buffer, 9);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        test_pattern(expected, SIZE, 9);
        verify(&old, made.buffer);
        app_destroy(&old, made);
    }

    check_refused(vkrdma_query(address, &attr), UCS_ERR_INVALID_ADDR, "freed");
    job_report("a transfer outlasts its %s's %s", rank ? "receiver" : "sender",
               with_device ? "device" : "memory");
}

/* UCX gets only the packed copy of such a receive. */
static void freed_under_a_strided_receive(void)
{
    vkrdma_mem_attr_t attr = {.field_mask = VKRDMA_MEM_ATTR_FIELD_KIND};
    app_buffer_t made      = app_buffer(&old, SIZE, APP_STORAGE, APP_LOCAL, 0);
    char *address          = address_of(&old, made.buffer);
    MPI_Request request;
    MPI_Datatype column;

    MPI_Type_vector(1024, 8, 64, MPI_BYTE, &column);
    MPI_Type_commit(&column);
    MPI_Irecv(address, 1, column, !job_rank, 1, MPI_COMM_WORLD, &request);
    app_destroy(&old, made);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Send(expected, 1024 * 8, MPI_BYTE, !job_rank, 1, MPI_COMM_WORLD);
    job_check(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    MPI_Type_free(&column);
    check_refused(vkrdma_query(address, &attr), UCS_ERR_INVALID_ADDR, "freed");
    job_report("a strided receive outlasts its memory");
}

/* Open MPI gives UCX the partitions only once the two sides have met. */
static void freed_under_partitions(int rank)
{
    vkrdma_mem_attr_t attr = {.field_mask = VKRDMA_MEM_ATTR_FIELD_KIND};
    app_buffer_t made      = app_buffer(&old, SIZE, APP_STORAGE, APP_LOCAL, 0);
    char *address          = address_of(&old, made.buffer);
    MPI_Request request;

    fill(&old, made.buffer, job_rank);
    if (job_rank != rank) {
        MPI_Barrier(MPI_COMM_WORLD);
    }

    if (job_rank == 0) {
        MPI_Psend_init(address, 2, 4096, MPI_BYTE, 1, 2, MPI_COMM_WORLD,
                       MPI_INFO_NULL, &request);
        MPI_Start(&request);
        MPI_Pready_range(0, 1, request);
    } else {
        MPI_Precv_init(address, 2, 4096, MPI_BYTE, 0, 2, MPI_COMM_WORLD,
                       MPI_INFO_NULL, &request);
        MPI_Start(&request);
    }

    if (job_rank == rank) {
        app_destroy(&old, made);
        MPI_Barrier(MPI_COMM_WORLD);
    }

    /* NOLINTNEXTLINE(*MPI-Checker): persistent */
    job_check(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    MPI_Request_free(&request);
    if (job_rank != rank) {
        job_verify(address, 8192, 0);
        app_destroy(&old, made);
    }

    check_refused(vkrdma_query(address, &attr), UCS_ERR_INVALID_ADDR, "freed");
    job_report("partitions outlast their %s's memory",
               rank ? "receiver" : "sender");
}

/* It starts once the program is waiting for its device. */
static ucs_status_t double_late(void *words)
{
    usleep(200000);
    return vkrdma_reduce(words, words, words, SIZE / 4, VKRDMA_TYPE_UINT32,
                         VKRDMA_OPERATOR_SUM);
}

static void a_wait_for_the_device(void)
{
    const VkPipelineStageFlags stage = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    const uint64_t one               = 1;
    const VkTimelineSemaphoreSubmitInfo values = {
            VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO, NULL, 1, &one};
    VkSemaphore done          = timeline();
    const VkSubmitInfo submit = {VK_STRUCTURE_TYPE_SUBMIT_INFO, &values, 1,
                                 &done, &stage};
    app_buffer_t made = app_buffer(&recent, SIZE, APP_STORAGE, APP_LOCAL, 0);
    const vkrdma_operation_t sum = {.arg   = address_of(&recent, made.buffer),
                                    .start = double_late,
                                    .test  = double_late};
    const uint64_t before        = job_counter(VKRDMA_COUNTER_SHADER);
    vkrdma_sequence_h sequence;
    vkrdma_vk_device_h device;

    job_require(vkrdma_vk_device_get(recent.device, &device) == UCS_OK);
    job_require(vkrdma_sequence_create(&sequence) == UCS_OK);
    job_check(vkrdma_sequence_start(sequence, &sum) == UCS_OK);
    job_check(vkrdma_sequence_signal_semaphore(sequence, device, done, 1, 0) ==
              UCS_OK);
    APP_CHECK(vkQueueSubmit(recent.queue, 1, &submit, VK_NULL_HANDLE));
    job_check(vkrdma_sequence_submit(sequence, 1) == UCS_OK);
    APP_CHECK(vkDeviceWaitIdle(recent.device));
    job_check(job_counter(VKRDMA_COUNTER_SHADER) == before + SIZE);

    job_check(vkrdma_sequence_synchronize(sequence, INFINITY) == UCS_OK);
    vkrdma_sequence_destroy(sequence);
    vkDestroySemaphore(recent.device, done, NULL);
    app_destroy(&recent, made);
    job_report("vkDeviceWaitIdle lets a sequence reduce");
}

int main(int argc, char **argv)
{
    job_init(argc, argv, MPI_THREAD_SINGLE);
    if (job_option("--idle")) {
        app_open(&recent, VK_API_VERSION_1_2, NULL);
        a_wait_for_the_device();
        app_close(&recent);
        return job_finish();
    }

    job_require(job_size == 2);
    app_open(&old, VK_API_VERSION_1_0, NULL);
    a_block_of_buffers_and_an_image();
    if (job_wants("all")) {
        app_open(&recent, VK_API_VERSION_1_2, NULL);
        dedicated(APP_STORAGE);
        dedicated(APP_STORAGE | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT);
        dedicated(APP_TRANSFER | VK_BUFFER_USAGE_VERTEX_BUFFER_BIT);
        a_device_address();
        a_reduction();
        the_librarys_buffers();
        a_sequence();
        freed_in_flight(0, 0);
        freed_in_flight(1, 0);
        freed_in_flight(0, 1);
        freed_under_a_strided_receive();
        freed_under_partitions(0);
        freed_under_partitions(1);
        app_close(&recent);
    }

    app_close(&old);
    return job_finish();
}

/*
 * Lending queues, and running chains of reductions.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "shader.h"

#include <string.h>

#define CHAIN_MAX    80
#define CHAIN_LENGTH 5003
#define CHAIN_STRIDE 6001

static struct {
    vkrdma_vk_device_params_t params;
    vkrdma_vk_device_h attached;
} lender;

/* The first that computes and does not draw, or else family 0. */
static uint32_t compute_family(VkPhysicalDevice gpu)
{
    VkQueueFamilyProperties families[16];
    uint32_t count = TEST_COUNT(families);

    vkGetPhysicalDeviceQueueFamilyProperties(gpu, &count, families);
    for (uint32_t i = 0; i < count; ++i) {
        if ((families[i].queueFlags &
             (VK_QUEUE_GRAPHICS_BIT | VK_QUEUE_COMPUTE_BIT)) ==
            VK_QUEUE_COMPUTE_BIT) {
            return i;
        }
    }
    return 0;
}

static void create_device(vkrdma_vk_device_params_t *params)
{
    static VkPhysicalDeviceFeatures features;
    static VkDeviceQueueCreateInfo queue;
    static VkDeviceCreateInfo info;

    vkGetPhysicalDeviceFeatures(params->physical_device, &features);
    features = (VkPhysicalDeviceFeatures){
            .shaderFloat64 = features.shaderFloat64};

    info                   = *params->create_info;
    queue                  = info.pQueueCreateInfos[0];
    queue.queueFamilyIndex = compute_family(params->physical_device);
    info.pQueueCreateInfos = &queue;
    info.pEnabledFeatures  = &features;
    params->create_info    = &info;
    params->queue_family   = queue.queueFamilyIndex;
    test_vk(vkCreateDevice(params->physical_device, &info, NULL,
                           &params->device));
}

const vkrdma_vk_device_params_t *lend(loan_t loan)
{
    vkrdma_vk_device_params_t *params = &lender.params;

    test_ok(take_back());
    if (loan == LEND_NOTHING) {
        return NULL;
    }

    *params = test_device()->params;
    if (loan == LEND_COMPUTE_QUEUE) {
        create_device(params);
    }

    params->field_mask = VKRDMA_VK_DEVICE_FIELD_QUEUE;
    vkGetDeviceQueue(params->device, params->queue_family, 0, &params->queue);
    test_ok(vkrdma_vk_device_attach(params, &lender.attached));
    return params;
}

ucs_status_t take_back(void)
{
    ucs_status_t status;

    if (lender.attached == NULL) {
        return UCS_OK;
    }

    status = vkrdma_vk_device_detach(lender.attached);
    if (status != UCS_OK) {
        return status;
    }

    /* The validation layer reports any object that is left on it. */
    lender.attached = NULL;
    if (lender.params.device != test_device()->params.device) {
        vkDestroyDevice(lender.params.device, NULL);
    }
    return UCS_OK;
}

void expect_shader(const test_counters_t *then, size_t length)
{
    test_counters_t moved = test_counters_since(NULL, NULL, then);

    test_compare(moved.bytes[VKRDMA_COUNTER_HOST_REDUCE], ==, 0);
    test_compare(moved.bytes[VKRDMA_COUNTER_SHADER], ==, length);
}

void add_floats(const test_memory_t *memory)
{
    const test_counters_t then = test_counters(NULL, NULL);
    test_range_t ranges[3];

    for (size_t i = 0; i < TEST_COUNT(ranges); ++i) {
        ranges[i] = test_range(test_alloc(NULL, memory, 8192), 512, 4100);
    }

    test_reduce(ranges[0], ranges[1], ranges[2], SUM_OF_FLOATS);
    expect_shader(&then, 4100);
}

static void flight_done(void *flight, void *owner, ucs_status_t status)
{
    ((flight_t *)flight)->status = status;
}

void flight_start(flight_t *flight, const vkrdma_reduction_t *reduction)
{
    const vkrdma_copier_params_t params = {.cookie = flight};

    vkrdma_copier_init(&flight->copier, flight_done);
    flight->status = vkrdma_reduction_start(&flight->copier, reduction,
                                            &params);
    vkrdma_copier_progress(&flight->copier);
}

ucs_status_t flight_end(flight_t *flight)
{
    unsigned idle = 0;

    while (flight->status == UCS_INPROGRESS) {
        test_relax(vkrdma_copier_progress(&flight->copier), &idle);
    }

    vkrdma_copier_cleanup(&flight->copier);
    return flight->status;
}

/* The ranges lie in one buffer, at every alignment. */
void run_chain(const test_memory_t *memory, unsigned inputs, unsigned outputs,
               void (*around)(void))
{
    static uint8_t image[CHAIN_MAX * CHAIN_STRIDE], found[sizeof(image)];
    const test_buffer_t *buffer = test_alloc(NULL, memory, sizeof(image) + 16);
    const test_counters_t then  = test_counters(NULL, NULL);
    uint8_t sum[CHAIN_LENGTH]   = {0};
    vkrdma_place_t places[CHAIN_MAX];
    flight_t flight;

    test_check((inputs + outputs) <= CHAIN_MAX);
    test_pattern(image, sizeof(image), test_seed());
    memory->write(buffer, 0, image, sizeof(image));
    for (size_t i = 0; i < (inputs + outputs); ++i) {
        places[i] = vkrdma_place_local((char *)buffer->address +
                                       (i * CHAIN_STRIDE));
        for (size_t at = 0; (i < inputs) && (at < CHAIN_LENGTH); ++at) {
            sum[at] += image[(i * CHAIN_STRIDE) + at];
        }
        if (i >= inputs) {
            memcpy(image + (i * CHAIN_STRIDE), sum, CHAIN_LENGTH);
        }
    }

    around();
    flight_start(&flight,
                 &(vkrdma_reduction_t){{VKRDMA_TYPE_UINT8, VKRDMA_OPERATOR_SUM},
                                       CHAIN_LENGTH,
                                       places,
                                       places + inputs,
                                       inputs,
                                       outputs});
    test_ok(flight_end(&flight));
    around();

    expect_shader(&then, (size_t)(inputs + outputs - 2) * CHAIN_LENGTH);
    memory->read(buffer, 0, found, sizeof(found));
    test_check(!memcmp(found, image, sizeof(image)));
}

/*
 * The plain program as a library, from which Python gets Vulkan's handles.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "app.h"

static app_t app;
static app_buffer_t made;

/* Write a device, a buffer of "size" bytes that count up, and its address. */
void handles_open(size_t size, uint64_t *handles)
{
    VkBufferDeviceAddressInfo info = {
            VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO};

    app_open(&app, VK_API_VERSION_1_2, NULL);
    made = app_buffer(&app, size,
                      APP_STORAGE | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT,
                      APP_LOCAL, 0);
    for (size_t i = 0; i < size; ++i) {
        app.mapped[i] = (uint8_t)i;
    }
    app_upload(&app, made.buffer, size);

    info.buffer = made.buffer;
    handles[0]  = (uintptr_t)app.device;
    handles[1]  = (uintptr_t)made.buffer;
    handles[2]  = vkGetBufferDeviceAddress(app.device, &info);
}

void handles_close(void)
{
    app_destroy(&app, made);
    app_close(&app);
}

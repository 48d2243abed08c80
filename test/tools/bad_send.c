/*
 * Preloaded, it spoils long tag messages, to show that the checks of the tools
 * can fail. BAD_SEND=short sends half of each; BAD_SEND=crash kills the sender,
 * and BAD_SEND=hang stops it.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include <ucp/api/ucp.h>

#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define BAD_SEND_MIN 256

ucs_status_ptr_t ucp_tag_send_nbx(ucp_ep_h ep, const void *buffer, size_t count,
                                  ucp_tag_t tag,
                                  const ucp_request_param_t *param)
{
    __typeof__(ucp_tag_send_nbx) *send = dlsym(RTLD_NEXT, __func__);
    const char *how                    = getenv("BAD_SEND");

    if ((how != NULL) && (count >= BAD_SEND_MIN)) {
        if (strcmp(how, "crash") == 0) {
            raise(SIGKILL);
        } else if (strcmp(how, "hang") == 0) {
            raise(SIGSTOP);
        }
        count /= 2;
    }

    return send(ep, buffer, count, tag, param);
}

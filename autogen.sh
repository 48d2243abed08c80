#!/bin/sh
# Generates configure and the Makefile templates.
# SPDX-License-Identifier: BSD-3-Clause
set -eu
cd "$(dirname "$0")"
autoreconf --install --force --warnings=no-portability

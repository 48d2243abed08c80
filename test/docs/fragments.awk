# Writes each C block of a Markdown file as fragment-N.h, and prints their count.
# SPDX-License-Identifier: BSD-3-Clause

file && /^ *```$/ { close(file); file = "" }
file { print >file }

/^ *```c$/ {
    file = "fragment-" ++count ".h"
    printf "#line %d \"%s\"\n", NR + 1, FILENAME >file
}

END { print "#define FRAGMENTS " count }

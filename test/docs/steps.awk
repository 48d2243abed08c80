# Writes out what a page tells its reader to save and to type. The block below
# "<!-- file: NAME -->" becomes NAME. The one below "<!-- run: PATTERN -->"
# becomes step-LINE.sh, and the pattern for its output step-LINE.expected.
# SPDX-License-Identifier: BSD-3-Clause

file && /^```$/ { close(file); file = "" }
file { print >file }

/^```./ && above ~ /^<!-- (file|run): .* -->$/ {
    argument = above
    gsub(/^<!-- [a-z]*: | -->$/, "", argument)
    file = argument
    if (above ~ /^<!-- run/) {
        step = sprintf("step-%04d", NR + 1)
        print argument >(step ".expected")
        file = step ".sh"
    }
}

{ above = $0 }

# Writes each C block of a Markdown file as block-LINE.c. A block without an
# #include becomes a function, which starts with the variables that a line
# "<!-- given: int a; int b; -->" just above the block declares.
# SPDX-License-Identifier: BSD-3-Clause

/^ *```c$/ {
    start = NR
    code = ""
    given = (above ~ /<!-- given:/) ? above : ""
    gsub(/<!-- given:|-->/, "", given)
    next
}

start && /^ *```$/ {
    file = "block-" start ".c"
    place = "#line " (start + 1) " \"" FILENAME "\"\n"
    if (code ~ /#include/) {
        printf "%s%s", place, code >file
    } else {
        print "#include \"blocks.h\"\nvoid block(void)\n{\n" given "\n{" >file
        printf "%s%s}\n}\n", place, code >file
    }
    close(file)
    start = 0
}

start { code = code $0 "\n" }
{ above = $0 }

END {
    if (start) {
        print FILENAME ":" start ": the block has no end" >"/dev/stderr"
        exit 1
    }
}

# Reads preprocessed C, and writes a program that prints each function, member
# and constant declared by the headers whose names match "headers". The program
# compiles only where the functions and members have the same types.
# SPDX-License-Identifier: BSD-3-Clause

function trim(text) {
    gsub(/[ \t]+/, " ", text)
    gsub(/^ | $/, "", text)
    gsub(/\( /, "(", text)
    return text
}

function emit(format, values) {
    printf "    printf(\"%s %s\\n\"%s);\n", header, format, values
}

function constant(name) {
    emit("constant " name " = %lld", ", (long long)" name)
}

# Finds the name in a declaration; leaves its place in RSTART and RLENGTH.
function name_of(text) {
    if (!match(text, /[A-Za-z_0-9]+\)\(/)) {
        match(text, /[A-Za-z_0-9]+( ?\(|\[|$)/)
    }
    text = substr(text, RSTART, RLENGTH)
    sub(/[^A-Za-z_0-9].*/, "", text)
    RLENGTH = length(text)
    return text
}

function member(type, path, text,    name, nameless) {
    name     = name_of(text)
    nameless = substr(text, 1, RSTART - 1) substr(text, RSTART + RLENGTH)
    if (name ~ /^other_/) {
        return
    }
    emit("member " type " at %zu: " text, ", offsetof(" type ", " path name ")")
    if (text !~ /^ucx_abi_slot_t/) {
        printf "    _Static_assert(__builtin_types_compatible_p(" \
               "__typeof__(((%s *)0)->%s), %s), \"%s\");\n",
               type, path name, nameless, name
    }
}

function members(type, path, body,    inner, outer, count, list, i) {
    while (match(body, /struct [{][^}]*[}] [a-z_]+;/)) {
        inner = outer = substr(body, RSTART + 8, RLENGTH - 9)
        body  = substr(body, 1, RSTART - 1) substr(body, RSTART + RLENGTH)
        sub(/[}].*/, "", inner)
        sub(/.*[}] /, "", outer)
        members(type, outer ".", inner)
    }
    count = split(body, list, ";")
    for (i = 1; i < count; ++i) {
        member(type, path, trim(list[i]))
    }
}

function enumeration(body,    count, names, i) {
    count = split(body, names, ",")
    for (i = 1; i <= count; ++i) {
        sub(/=.*/, "", names[i])
        if (trim(names[i]) != "") {
            constant(trim(names[i]))
        }
    }
}

function declaration(text,    body, type) {
    body = type = text
    sub(/^[^{]*[{]/, "", body)
    sub(/[}][^}]*$/, "", body)
    sub(text ~ /^typedef/ ? ".*[}]" : "[{].*", "", type)
    if (text ~ /^(typedef )?enum[^{]*[{]/) {
        enumeration(body)
    } else if (text ~ /^(typedef )?struct[^{]*[{]/) {
        emit("size " trim(type) " = %zu", ", sizeof(" trim(type) ")")
        members(trim(type), "", body)
    } else if (text ~ /^typedef/) {
        emit("type " text)
    } else if (text != "") {
        sub(/^__attribute__\(\(visibility\("default"\)\)\) /, "", text)
        sub(/\* /, "*", text)
        emit("function " text)
        printf "    { (void)sizeof(&%s); %s; }\n", name_of(text), text
    }
}

BEGIN { print "int main(void)\n{" }

/^# [0-9]+ "/ {
    header = $0
    sub(/"[^"]*$/, "", header)
    sub(/.*[\/"]/, "", header)
    next
}

header !~ headers { next }

/^#define [A-Z_]+ +[0-9]/ { constant($2) }

/^#/ { next }

{
    for (i = 1; i <= length($0); ++i) {
        c = substr($0, i, 1)
        depth += (c == "{") - (c == "}")
        if (c == ";" && depth == 0) {
            declaration(trim(pending))
            pending = ""
        } else {
            pending = pending c
        }
    }
    pending = pending " "
}

END { print "    return 0;\n}" }

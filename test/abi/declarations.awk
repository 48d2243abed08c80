# Reads preprocessed C, and writes a program that prints each function, member
# and constant that a vkrdma header declares.
# SPDX-License-Identifier: BSD-3-Clause

function trim(text) {
    gsub(/[ \t]+/, " ", text)
    gsub(/^ | $/, "", text)
    return text
}

function emit(format, values) {
    printf "    printf(\"%s %s\\n\"%s);\n", header, format, values
}

function constant(name) {
    emit("constant " name " = %lld", ", (long long)" name)
}

function structure(type, body,    count, members, i, member, name) {
    emit("size " type " = %zu", ", sizeof(" type ")")
    count = split(body, members, ";")
    for (i = 1; i < count; ++i) {
        name = member = trim(members[i])
        sub(/\[.*/, "", name)
        sub(/.*[ *]/, "", name)
        emit("member " type " at %zu: " member,
             ", offsetof(" type ", " name ")")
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
    sub(/.*[}]/, "", type)
    if (text ~ /^(typedef )?enum[^{]*[{]/) {
        enumeration(body)
    } else if (text ~ /^typedef struct[^{]*[{]/) {
        structure(trim(type), body)
    } else if (sub(/^__attribute__\(\(visibility\("default"\)\)\) /, "", text)) {
        sub(/\* /, "*", text)
        emit("function " text)
    } else {
        emit("type " text)
    }
}

BEGIN { print "int main(void)\n{" }

/^# [0-9]+ "/ {
    header = $0
    sub(/"[^"]*$/, "", header)
    sub(/.*[\/"]/, "", header)
    next
}

header !~ /^vkrdma.*\.h$/ { next }

/^#define VKRDMA_[A-Z_]+ +[0-9]/ { constant($2) }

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

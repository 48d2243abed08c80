# Writes a man page for each call in the public headers, from their comments.
# Usage: awk -v dir=DIR -v version=VERSION -f api.awk HEADER...
# SPDX-License-Identifier: BSD-3-Clause

function escape(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    return (text ~ /^[.']/) ? "\\&" text : text
}

function comment_text(line) {
    sub(/ *\*\/$/, "", line)
    sub(/^ *\/?\*+ */, "", line)
    return line
}

function print_prose(text, page,    lines, count, i) {
    count = split(text, lines, "\n")
    for (i = 1; i < count; ++i) {
        print (lines[i] == "" ? ".PP" : escape(lines[i])) >page
    }
}

function print_code(text, page,    lines, count, i) {
    count = split(text, lines, "\n")
    print ".EX" >page
    for (i = 1; i < count; ++i) {
        print escape(lines[i]) >page
    }
    print ".EE" >page
}

function tidy(text) {
    sub(/^\n+/, "", text)
    sub(/\n+$/, "\n", text)
    return text
}

# The definitions of the types that some code names, and of those they name.
function types_of(code,    i, result) {
    for (i = type_count; i > 0; --i) {
        if ((code result) ~ (type_names[i] "[^a-z_]")) {
            result = type_code[i] "\n" result
        }
    }
    return result
}

function summary_of(text) {
    gsub(/\n/, " ", text)
    sub(/[.:;]( .*)?$/, "", text)
    return (text ~ /^[A-Z][a-z]/) ? tolower(substr(text, 1, 1)) substr(text, 2) : text
}

function write_page(prototype,    name, page, at, body, types) {
    match(prototype, /vkrdma_[a-z0-9_]+\(/)
    name = substr(prototype, RSTART, RLENGTH - 1)
    page = dir "/" name ".3"
    at = index(doc, "@return ")
    body = tidy(at ? substr(doc, 1, at - 1) : doc)
    if (body == "") {
        print FILENAME ": " name " has no comment" >"/dev/stderr"
        exit 1
    }

    # The lines after the first keep their place under the first parameter
    sub(/^VKRDMA_API /, "", prototype)
    if (prototype ~ /^[^\n]*\(/) {
        gsub(/\n           /, "\n", prototype)
    }

    print ".TH " toupper(name) " 3 \"\" \"vk_rdma " version "\"" >page
    print ".SH NAME\n" name " \\- " escape(summary_of(body)) >page
    print ".SH SYNOPSIS" >page
    print_code("#include <" header ">\n\n" prototype, page)
    print ".PP\nBuild with \\fBpkg\\-config \\-\\-cflags \\-\\-libs vkrdma\\fR." >page
    print ".SH DESCRIPTION" >page
    print_prose(body, page)
    if ((types = types_of(prototype)) != "") {
        print ".SH TYPES" >page
        print_code(tidy(types), page)
    }
    if (prototype ~ /^ucs_status_t/) {
        print ".SH RETURN VALUE\nUCS_OK, or an error status." >page
        print_prose(at ? tidy(substr(doc, at + 8)) : "", page)
    }
    print ".SH NOTES" >page
    print_prose(tidy(preface), page)
    print ".SH SEE ALSO\n.BR vkrdma\\-run (1),\n.BR vkrdma\\-info (1)" >page
    close(page)
}

FNR == 1 {
    header = FILENAME
    sub(/.*\//, "", header)
    state = "preface"
    preface = ""
}

state == "preface" {
    if (/SPDX/) {
        state = ""
    } else {
        preface = preface comment_text($0) "\n"
    }
    next
}

# A comment serves every declaration up to the next empty line
state == "" && /^$/        { doc = raw = "" }
state == "" && /^\/\*\*/   { state = "comment"; doc = raw = "" }
state == "" && /^VKRDMA_API/     { state = "call"; code = "" }
state == "" && /^(typedef|enum)/ { state = "type"; code = raw }

state == "comment" {
    doc = doc comment_text($0) "\n"
    raw = raw $0 "\n"
    if (/\*\/$/) {
        state = ""
    }
    next
}

state != "" {
    code = code $0 "\n"
}

state == "call" && /;$/ {
    write_page(code)
    state = ""
}

state == "type" && /^(}|typedef).*;$/ {
    if (!match($0, /vkrdma_[a-z0-9_]+;/)) {
        match(code, /vkrdma_[a-z0-9_]+ [{]/)
        type_names[++type_count] = substr(code, RSTART, RLENGTH - 2)
    } else {
        type_names[++type_count] = substr($0, RSTART, RLENGTH - 1)
    }
    type_code[type_count] = code
    state = ""
}

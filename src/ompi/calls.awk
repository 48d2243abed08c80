# Turns calls.def into one line of C for each call:
#   VKRDMA_MPI_CALL(name, form, object, target, (params), (args), statements)
# SPDX-License-Identifier: BSD-3-Clause

BEGIN {
    added["blocking"]   = ""
    added["status"]     = ", MPI_Status *status"
    added["request"]    = ", MPI_Request *request"
    added["persistent"] = ", MPI_Request *request"
    added["with_info"]  = ", MPI_Info info, MPI_Request *request"
    added["open"]       = "" # Completed by a "close" call on the same object
    added["accumulate"] = "" # The same, unless it is complete on return
    added["close"]      = ""
    added["custom"]     = "" # Written by hand
    print "/* Generated from calls.def. */"
}

# The line without its first n words.
function rest(n,    text) {
    text = $0
    sub(/^ +/, "", text)
    while (n-- > 0) {
        sub(/^[^ ]+ */, "", text)
    }
    return text
}

# The names in a list of parameters.
function arguments(list,    n, i, each, text) {
    n = split(list, each, ",")
    for (i = 1; i <= n; i++) {
        sub(/.*[ *]/, "", each[i])
        text = text (i > 1 ? ", " : "") each[i]
    }
    return text
}

function emit(    i, list, object) {
    object = "MPI_COMM_SELF"
    if (match(params, /MPI_(Comm comm|Win win|File file)/)) {
        object = substr(params, RSTART, RLENGTH)
        sub(/.* /, "", object)
    }
    for (i = 1; i <= calls; i++) {
        list = params added[form[i]]
        printf "VKRDMA_MPI_CALL(%s, %s, %s, %s, (%s), (%s), %s)\n", name[i],
               form[i], object, (target == "" ? "MPI_ANY_SOURCE" : target),
               list, arguments(list), body
    }
    calls = 0
    params = target = body = ""
}

/^#/ { next }

NF == 0 { emit(); next }

/^ / { params = params " " rest(0); next }

$1 == "params" { params = rest(1); next }

$1 == "target" { target = $2; next }

$1 == "buffer" {
    body = body sprintf("BUFFER(%s, %s, %s, %s); ", $2, $3, $4, rest(4))
    next
}

$1 == "message" {
    body = body sprintf("MESSAGE(%s, %s, %s, %s, %s); ", $2, $3, $4, $5, rest(5))
    next
}

$1 in added {
    for (word = 2; word <= NF; word++) {
        name[++calls] = $word
        form[calls]   = $1
    }
    next
}

{
    printf "%s:%d: unknown keyword %s\n", FILENAME, FNR, $1 >"/dev/stderr"
    exit 1
}

END { emit() }

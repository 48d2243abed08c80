# Judges the output of one test, whose exit status is in "status". Prints the
# counts of passed, failed and skipped cases, then a line per failure and skip.
# SPDX-License-Identifier: BSD-3-Clause

function fail(text) {
    failed++
    report = report "    FAIL " text "\n"
}

function skip(text) {
    if (no_skip) {
        fail("skipped, but required: " text)
    } else {
        skipped++
        report = report "    skip " text "\n"
    }
}

function case_name(line) {
    sub(/^(not )?ok *[0-9]* *(- )?/, "", line)
    sub(/^# SKIP */, "", line)
    sub(/ *# SKIP *$/, "", line)
    sub(/ *# SKIP */, ": ", line)
    return line
}

# cmocka's skip() takes no reason, so a test prints one just before.
/^# skip: / { reason = substr($0, 9); next }

/^1\.\.0 *# SKIP/ { has_plan = 1; sub(/^[^#]*# SKIP */, ""); skip($0); next }

# Each cmocka group has its own plan.
/^1\.\.[0-9]+/ { has_plan = 1; planned += substr($1, 4); next }

/^(not )?ok( |$)/ {
    seen++
    if (/# SKIP/ && (/^ok/ || /^not ok [0-9]+ # SKIP/)) {
        skip(case_name($0) (reason == "" ? "" : ": " reason))
    } else if (/^ok/) {
        passed++
    } else {
        fail(case_name($0))
    }
    reason = ""
    next
}

/Validation (Error|Warning|Performance Warning)|VUID-|SYNC-HAZARD/ {
    if (!invalid++) {
        fail("Vulkan validation: " substr($0, 1, 160))
    }
}

/(ERROR|WARNING): [A-Za-z]+Sanitizer|: runtime error: / {
    if (!unsound++) {
        fail("sanitizer: " substr($0, 1, 160))
    }
}

END {
    if (status == 124) {
        fail("timed out")
    } else if (status > 128) {
        fail("ended by signal " status - 128)
    } else if (!has_plan) {
        fail("no TAP plan (exit status " status ")")
    } else if (seen != planned) {
        fail("planned " planned + 0 " cases and ran " seen + 0)
    } else if (status != 0 && !failed) {
        fail("exit status " status)
    } else if (passed + failed + skipped == 0) {
        fail("no cases")
    }
    printf "%d %d %d\n%s", passed, failed, skipped, report
}

# Runs and times the steps of `.ci/run` and `.ci/full`.

declare -A already_run
failed=()

# step COMMAND...: a failure ends the script, unless $keep_going is set.
step() {
    local start=$SECONDS verdict=passed
    echo "=== [${start}s] $*"
    already_run[$*]=1
    "$@" || { verdict=FAILED; failed+=("$*"); }
    echo "=== $verdict in $((SECONDS - start))s: $*"
    [ $verdict = passed ] || [ -n "${keep_going-}" ] || conclude
}

# Runs each file in steps/ that has not yet been run whole, so that none can be forgotten.
remaining_steps() {
    local file
    for file in .ci/steps/*; do
        [ -n "${already_run[$file]-}" ] || step "$file"
    done
}

conclude() {
    if [ ${#failed[@]} -gt 0 ]; then
        echo "=== [${SECONDS}s] these steps failed:"
        printf '    %s\n' "${failed[@]}"
        exit 1
    fi
    echo "=== [${SECONDS}s] all steps passed"
}

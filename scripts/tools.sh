# What the other scripts share: they keep the tools that they install under target/tools.

target="${CARGO_TARGET_DIR:-$PWD/target}"
tools="$target/tools"

step() {
    printf '\n== %s\n' "$*" >&2
    "$@"
}

# Whether the folder named first has exactly the packages named after it.
has_installed() {
    [ "$(cat "$tools/$1/installed" 2>/dev/null)" = "${*:2}" ]
}

install_conda() {
    has_installed "$@" || {
        step micromamba create -qy -p "$tools/$1" -c conda-forge "${@:2}" && echo "${*:2}" >"$tools/$1/installed"
    }
}

install_python() {
    local packages=(ruff==0.17.8 mypy==2.5.0 anthropic==2.25.0 genai-prices==0.4.0 google-genai==3.12.0
        openai==3.76.1 openai-agents==0.28.0 pydantic-ai-slim==2.82.0)
    if ! has_installed python "${packages[@]}"; then
        step python3 -m venv --clear "$tools/python"
        step "$tools/python/bin/pip" install -q --disable-pip-version-check "${packages[@]}"
        echo "${packages[*]}" >"$tools/python/installed"
    fi
}

# What the other scripts share: they keep the tools that they install under target/tools.

target="${CARGO_TARGET_DIR:-$PWD/target}"
tools="$target/tools"

aichat='aichat=0.30.0'
llama_cpp='llama.cpp=9222=cpu*'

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
    local packages=(ruff==0.17.8 mypy==2.5.0 anthropic==2.25.0 botocore==1.45.8 genai-prices==0.4.0
        google-genai==3.12.0 openai==3.76.1 openai-agents==0.28.0 pydantic-ai-slim==2.82.0)
    if ! has_installed python "${packages[@]}"; then
        step python3 -m venv --clear "$tools/python"
        step "$tools/python/bin/pip" install -q --disable-pip-version-check "${packages[@]}"
        echo "${packages[*]}" >"$tools/python/installed"
    fi
}

# Writes the hub's model named first as $tools/models/NAME-BF16.gguf and NAME-Q8_0.gguf, where NAME
# is the second argument. It needs llama.cpp in $tools/peers or on the PATH.
install_gguf() {
    local stem="$tools/models/$2"
    [ -f "$stem-Q8_0.gguf" ] && return
    mkdir -p "$tools/models"
    step python3 -m venv "$tools/gguf"
    step "$tools/gguf/bin/pip" install -q --disable-pip-version-check gguf huggingface-hub
    step env HF_HUB_DISABLE_TELEMETRY=1 "$tools/gguf/bin/python" crates/local-model/scripts/to_gguf.py "$1" "$stem-BF16.gguf"
    PATH="$PATH:$tools/peers/bin" step llama-quantize "$stem-BF16.gguf" "$stem.partial" Q8_0 >/dev/null 2>&1
    mv "$stem.partial" "$stem-Q8_0.gguf"
}

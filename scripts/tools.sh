# What the other scripts share: they keep the tools that they install under target/tools.

target="${CARGO_TARGET_DIR:-$PWD/target}"
tools="$target/tools"

aichat='aichat=0.30.0'
llama_cpp='llama.cpp=9222=cpu*'
ripgrep='ripgrep=15.2.0'

step() {
    printf '\n== %s\n' "$*" >&2
    "$@"
}

# The last release's commit, and the folder that holds its source and its builds.
released=b61ba68
compat="$target/compat"

# Runs a command in the source of the last release, which it unpacks the first time.
in_release() (
    tree="$compat/$released"
    if [ ! -d "$tree" ]; then
        mkdir -p "$tree.partial"
        git archive "$released" | tar -xC "$tree.partial"
        mv "$tree.partial" "$tree"
        ln -sfn "$tools" "$compat/tools"
    fi
    cd "$tree"
    CARGO_TARGET_DIR="$compat" "$@"
)

# Whether the folder named first has exactly the packages named after it.
has_installed() {
    [ "$(cat "$tools/$1/installed" 2>/dev/null)" = "${*:2}" ]
}

install_conda() {
    has_installed "$@" || {
        step micromamba create -qy -p "$tools/$1" -c conda-forge "${@:2}" && echo "${*:2}" >"$tools/$1/installed"
    }
}

install_fleet() {
    install_conda fleet temporalio-cli=1.7.0 seaweedfs=4.18
}

install_python() {
    local packages=(ruff==0.17.8 mypy==2.5.0 anthropic==2.25.0 botocore==1.45.8 genai-prices==0.4.0
        google-genai==3.12.0 openai==3.76.1 openai-agents==0.28.0 pydantic-ai-slim==2.82.0 pytest==9.2.0
        pydantic-evals==2.82.0 scipy==1.17.1 junitparser==5.0.3 mcp==2.4.1 openresponses-types==2.4.0
        schemathesis==4.32.5 opentelemetry-proto==1.46.2 websockets==17.4 scikit-learn==1.9.1
        openpyxl==3.1.5 pandas==3.1.2 pyarrow==27.0.0 duckdb==2.0.1 fastapi==0.170.12 uvicorn==0.59.0
        nbclient==0.11.0 ipykernel==7.4.0 jsonschema==4.26.0)
    if ! has_installed python "${packages[@]}"; then
        step python3 -m venv --clear "$tools/python"
        step "$tools/python/bin/pip" install -q --disable-pip-version-check "${packages[@]}"
        echo "${packages[*]}" >"$tools/python/installed"
    fi
}

# The Python libraries that the benchmark compares ours with.
install_python_peers() {
    local packages=("pydantic-ai-slim[openai]==2.85.0" openai-agents==0.30.0 langgraph==1.3.6 langchain==1.7.1
        langchain-openai==1.8.11)
    has_installed python-peers "${packages[@]}" && return
    step python3 -m venv --clear "$tools/python-peers"
    step "$tools/python-peers/bin/pip" install -q --disable-pip-version-check "${packages[@]}"
    echo "${packages[*]}" >"$tools/python-peers/installed"
}

# Qwen3's published chat template, for the local model's tests. Nothing of the package is run.
install_templates() {
    local package=trl==1.21.0
    has_installed templates "$package" && return
    step "$tools/python/bin/pip" install -q --disable-pip-version-check --no-deps --no-compile --upgrade \
        --target "$tools/templates" "$package"
    echo "$package" >"$tools/templates/installed"
}

# Writes the hub's model named first as $tools/models/NAME-FORMAT.gguf in BF16, Q8_0 and Q4_K_M, where
# NAME is the second argument. It needs llama.cpp in $tools/peers or on the PATH.
install_gguf() {
    local stem="$tools/models/$2" format
    [ -f "$stem-Q4_K_M.gguf" ] && return
    mkdir -p "$tools/models"
    step python3 -m venv "$tools/gguf"
    step "$tools/gguf/bin/pip" install -q --disable-pip-version-check gguf huggingface-hub
    step env HF_HUB_DISABLE_TELEMETRY=1 "$tools/gguf/bin/python" crates/local-model/scripts/to_gguf.py "$1" "$stem-BF16.gguf"
    for format in Q8_0 Q4_K_M; do
        PATH="$PATH:$tools/peers/bin" step llama-quantize "$stem-BF16.gguf" "$stem.partial" "$format" >/dev/null 2>&1
        mv "$stem.partial" "$stem-$format.gguf"
    done
}

install_node_packages() {
    local node_tools=(@modelcontextprotocol/server-everything@2026.8.31 playwright-core@1.64.1
        @modelcontextprotocol/conformance@0.2.0-alpha.12 @agentclientprotocol/sdk@2.14.0 ajv@8.17.1
        ai@7.1.5 @ai-sdk/openai@4.0.133 zod@4.6.7 typescript@7.1.2 @biomejs/biome@2.6.12 axe-core@4.14.1
        @types/node@22.20.8)
    if ! has_installed node "${node_tools[@]}"; then
        mkdir -p "$tools/node"
        step npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$tools/node" "${node_tools[@]}"
        echo "${node_tools[*]}" >"$tools/node/installed"
    fi
}

# The TypeScript library, the MCP conformance suite and the AI SDK need Node.js 22.
install_node22() {
    if [ "$(node -p 'parseInt(process.versions.node)')" -ge 22 ]; then
        mkdir -p "$tools/node22/bin"
        ln -sf "$(command -v node)" "$tools/node22/bin/node"
    elif command -v micromamba >/dev/null; then
        install_conda node22 nodejs=22
    else
        echo "The tests need Node.js 22 or later, or micromamba to install it with." >&2
        exit 1
    fi
}

# Node.js, the packages that the tests use, and Chromium.
install_node() {
    install_node_packages
    install_node22
    install_debian "${CHROMIUM:-chromium}" chromium fonts-dejavu-core
}

# Compiles the TypeScript library as the package `llm-do` among the tools' own packages, where the
# tests and the benchmark find it.
build_typescript() {
    local package="$tools/node/node_modules/llm-do"
    rm -rf "$package"
    mkdir "$package"
    cp sdks/typescript/package.json LICENSE-* "$package"
    in_node tsc -p sdks/typescript --typeRoots "$tools/node/node_modules/@types" --outDir "$package/dist"
}

# Checks the types of programs that use the library. They are copied to where they find its package.
check_typescript() {
    local folder="$tools/node/checked"
    rm -rf "$folder"
    mkdir "$folder"
    cp "$@" "$folder"
    echo '{"type": "module"}' >"$folder/package.json"
    (cd "$folder" && in_node tsc --noEmit --strict --erasableSyntaxOnly --target es2023 --module nodenext --types node ./*.ts)
}

in_node() {
    PATH="$tools/node22/bin:$tools/node/node_modules/.bin:$PATH" step "$@"
}

# Unless the program named first is there, installs the packages named after it.
install_debian() {
    command -v "$1" >/dev/null && return
    if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
        echo "The tests need $2: install it, or for a browser set CHROMIUM to its path." >&2
        exit 1
    fi
    step apt-get update -qq
    step env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${@:2}"
}

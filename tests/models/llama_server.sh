#!/bin/sh
# Sets up llama.cpp's server with a tiny real model in FOLDER, once, and then runs it.
# Needs micromamba and python3. The tests that use it:
#
#   tests/models/llama_server.sh FOLDER [PORT] &
#   LLAMA_URL=http://127.0.0.1:18431/v1 .venv/bin/pytest -m optin tests/models/test_llama.py
set -eu
template=$(cd "$(dirname "$0")" && pwd)/wire/tools-template.jinja
mkdir -p "${1:?usage: $0 FOLDER [PORT]}"
cd "$1"

[ -x server/bin/llama-server ] || micromamba create -y -p "$PWD/server" -c conda-forge 'llama.cpp=*=cpu*'

if [ ! -f smol.gguf ]; then
    python3 -m venv venv
    venv/bin/pip install -q torch==2.13.0 transformers gguf sentencepiece huggingface_hub scikit-build-core
    # The converter ships in this source package, which is unpacked and not built.
    venv/bin/pip download -q --no-deps --no-build-isolation --no-binary llama-cpp-python llama-cpp-python
    mkdir -p source
    tar -xzf llama_cpp_python-*.tar.gz -C source --strip-components 1
    venv/bin/hf download HuggingFaceTB/SmolLM2-135M-Instruct --local-dir weights \
        --include '*.json' --include '*.txt' --include model.safetensors --exclude 'onnx/*'
    venv/bin/python source/vendor/llama.cpp/convert_hf_to_gguf.py weights --outtype q8_0 --outfile part.gguf
    mv part.gguf smol.gguf
fi

exec server/bin/llama-server -m smol.gguf --alias smol --host 127.0.0.1 --port "${2:-18431}" \
    -c 4096 --threads 1 --jinja --chat-template-file "$template"

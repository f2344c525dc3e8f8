# Real model servers for the checks. Source this file with `henchmen` on the PATH.
# Each server listens on a free loopback port, and ends when the sourcing script does.

PROGRAMS=${XDG_CACHE_HOME:-$HOME/.cache}/henchmen-ci
WORK=$(mktemp -d)
STARTED=()
trap 'kill "${STARTED[@]}" 2>/dev/null || true; wait; rm -rf "$WORK"' EXIT

# One prefix for each program: in a shared one, their ggml libraries clash.
install_program() {
  [ -d "$PROGRAMS/$1/bin" ] || micromamba create -y -q -p "$PROGRAMS/$1" -c conda-forge "$2" >&2
}

free_port() {
  python -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

wait_for() {
  curl --silent --fail --noproxy '*' --retry 60 --retry-delay 1 --retry-all-errors --output /dev/null "$1" ||
    { cat "$2" >&2; return 1; }
}

# Prints the path of SmolLM2 in a size (135M, 360M or 1.7B). The built-in engine fetches and converts it.
gguf() {
  local file=$HOME/.cache/henchmen/models/HuggingFaceTB--SmolLM2-$1-Instruct/model.gguf
  [ -f "$file" ] || MINION_BACKEND=builtin MINION_MODEL=HuggingFaceTB/SmolLM2-$1-Instruct \
    henchmen classify "Hello" --labels greeting,question >&2
  echo "$file"
}

# Sets OLLAMA_URL, and serves each given size as smol-SIZE, with room for one model at a time.
start_ollama() {
  install_program ollama 'ollama=0.24.0=cpu*'
  OLLAMA_URL=http://127.0.0.1:$(free_port)
  local ollama=(env "HOME=$WORK" "OLLAMA_HOST=$OLLAMA_URL" OLLAMA_NO_CLOUD=1 OLLAMA_MAX_LOADED_MODELS=1
    "$PROGRAMS/ollama/bin/ollama")
  "${ollama[@]}" serve >"$WORK/ollama.log" 2>&1 &
  STARTED+=($!)
  wait_for "$OLLAMA_URL/api/version" "$WORK/ollama.log"
  for size in "$@"; do
    # ChatML, with tools in the tags that SmolLM2 was trained on. As in Ollama's own templates, a last turn from the
    # assistant stays open.
    cat >"$WORK/Modelfile" <<END
FROM $(gguf "$size")
TEMPLATE """{{ range \$i, \$_ := .Messages }}<|im_start|>{{ if eq .Role "tool" }}user{{ else }}{{ .Role }}{{ end }}
{{ if eq .Role "tool" }}<tool_response>{{ .Content }}</tool_response>{{ else }}{{ .Content }}{{ end }}
{{- if and \$.Tools (eq .Role "system") }}
You are an expert in composing functions. Make function calls to do what the user asks. You have access to these tools:
<tools>[{{ range \$n, \$tool := \$.Tools }}{{ if \$n }}, {{ end }}{{ json \$tool }}{{ end }}]</tools>
A call must be in this format, with no other text. Once the results answer the question, reply in plain words.
<tool_call>[{"name": "function name", "arguments": {"argument": "value"}}]</tool_call>{{ end }}
{{- if .ToolCalls }}<tool_call>[{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ json .Function.Arguments }}}{{ end }}]</tool_call>{{ end }}
{{- if gt (len (slice \$.Messages \$i)) 1 }}<|im_end|>
{{ else if ne .Role "assistant" }}<|im_end|>
<|im_start|>assistant
{{ end }}{{ end }}"""
END
    "${ollama[@]}" create "smol-$size" -f "$WORK/Modelfile" >"$WORK/create.log" 2>&1 ||
      { cat "$WORK/create.log" >&2; return 1; }
  done
}

install_sandbox() {
  install_program bubblewrap bubblewrap
  mkdir -p "$WORK/bin"
  ln -sf "$PROGRAMS/bubblewrap/bin/bwrap" "$WORK/bin"
  PATH=$WORK/bin:$PATH
}

# Sets ROUTER_URL: llama-server with no model loaded, and one on offer as smol-SIZE.
start_router() {
  install_program llama 'llama.cpp=*=cpu*'
  local port
  port=$(free_port)
  ROUTER_URL=http://127.0.0.1:$port
  mkdir "$WORK/models"
  ln -s "$(gguf "$1")" "$WORK/models/smol-$1.gguf"
  HOME=$WORK "$PROGRAMS/llama/bin/llama-server" --models-dir "$WORK/models" --no-models-autoload --port "$port" \
    --ctx-size 2048 >"$WORK/router.log" 2>&1 &
  STARTED+=($!)
  wait_for "$ROUTER_URL/health" "$WORK/router.log"
}

# Sets LLAMA_SERVER_URL.
start_llama_server() {
  install_program llama 'llama.cpp=*=cpu*'
  local port file
  port=$(free_port)
  file=$(gguf "$1")
  LLAMA_SERVER_URL=http://127.0.0.1:$port
  "$PROGRAMS/llama/bin/llama-server" --model "$file" --port "$port" --ctx-size 4096 >"$WORK/llama.log" 2>&1 &
  STARTED+=($!)
  wait_for "$LLAMA_SERVER_URL/health" "$WORK/llama.log"
}

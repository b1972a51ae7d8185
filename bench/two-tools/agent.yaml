# perdure eval bench/two-tools/cases.jsonl -a bench/two-tools/agent.yaml --strategies react,tool-loop
# The cases and their data are model-written; the expected values were computed. Never tune a prompt on them.
name: two-tools
model: { provider: local, name: SmolLM3-3B-Q8_0, maxTokens: 400 }
tools:
  math: true
  files: { root: ./data, write: false }
budget: { modelCalls: 6 }

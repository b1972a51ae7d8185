# perdure eval examples/eval/cases.jsonl -a examples/eval/agent.yaml --strategies bare,react,tool-loop
# The cases and their data are model-written; the expected values were computed.
name: eval-example
tools:
  math: true
  clock: false
  files: { root: ./data, write: false }

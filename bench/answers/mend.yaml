# The agent of the HumanEvalFix scores in docs/benchmarks.md.
name: mend
strategy: reflexion
options: { maxEpisodes: 3 }
model: { provider: local, name: SmolLM3-3B-Q8_0, maxConcurrent: 8, maxTokens: 600 }
tools: { math: false }
checks:
  - { id: tests, module: ./mend-check.js }

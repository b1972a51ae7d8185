# The agent of the GSM8K scores in docs/benchmarks.md.
name: word-problems
model: { provider: local, name: SmolLM3-3B-Q8_0, maxConcurrent: 8, maxTokens: 600 }
tools: { math: true }

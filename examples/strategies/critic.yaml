# An answer with facts in it that tools can check.
#   perdure run -a examples/strategies/critic.yaml "What is 48213 * 977?"
strategy: critic
tools: { math: true }

# A job of several steps, each of which needs the one before.
#   perdure run -a examples/strategies/plan-execute.yaml "Convert 26.2 miles to kilometres, then multiply the result by 37."
strategy: plan-execute
options: { maxSteps: 4 }
tools: { math: true }

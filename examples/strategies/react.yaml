# The same kind of job, for a model without function calling.
#   perdure run -a examples/strategies/react.yaml "What is 7919 * 6007?"
strategy: react
tools: { math: true }

# Most jobs: the model calls tools until it can answer.
#   perdure run -a examples/strategies/tool-loop.yaml "How many litres are 18 gallons?"
strategy: tool-loop
tools: { math: true, clock: true }

# A job that a program can check: each failed episode leaves a lesson for the next.
#   perdure run -a examples/strategies/reflexion.yaml "Give a prime number between 90 and 100."
strategy: reflexion
tools: {}
checks:
  - { id: prime, module: ./prime.mjs }

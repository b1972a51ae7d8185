#   perdure run -a examples/own-strategy/agent.yaml "Should a small team host its own database?"
name: debater
workflows: ./strategies.ts
strategy: debate
options: { rounds: 1 }
tools: {}

# A puzzle where the first idea is often a dead end. The check accepts only a true solution.
#   perdure run -a examples/strategies/tree-of-thoughts.yaml "Make 24 from 1 2 3 4"
strategy: tree-of-thoughts
instructions: Use each given number once, with + - * / and brackets. The answer is the expression alone.
options: { branches: 3, beamWidth: 2, maxDepth: 3 }
tools: {}
checks:
  - { id: twenty-four, module: ./twenty-four.mjs }

# Mends a bug in ./repo. It needs a model that can edit code; the built-in small one cannot.
#   perdure run -a examples/fix-test/agent.yaml "Make the failing test pass."
name: fixer
strategy: reflexion
instructions: You maintain a small Node.js package. Run its tests, read the code, and mend the code, never the tests.
tools:
  files: { root: ./repo, write: true }
  shell: { allow: [node --test] }
checks:
  - { id: tests, command: node --test }
budget: { modelCalls: 40, onLimit: stop }

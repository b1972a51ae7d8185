name: assistant
tools:
  math: true
  clock: true
  # Every worker mounts this volume, since any of them may take a run's next step.
  files: { root: /workspace, write: true }
# Pictures, on a volume that the workers and the API share.
store: /store
budget: { modelCalls: 200 }

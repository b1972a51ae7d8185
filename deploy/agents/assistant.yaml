name: assistant
tools:
  math: true
  clock: true
  # Every worker mounts this volume, since any of them may take a run's next step.
  files: { root: /workspace, write: true }
# For a folder of each run's own, remove that root and add: workspace: {}
# The store holds such workspaces, and pictures.
store: s3://perdure
budget: { modelCalls: 200 }

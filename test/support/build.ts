// Workers load the workflow bundle from dist, and so do tests of the command, so an edit must be built first.
import { execFileSync } from 'node:child_process';

export default function setup(project) {
  const build = () =>
    void execFileSync(process.execPath, ['scripts/set-up.js'], {
      cwd: project.config.root,
      stdio: 'inherit',
    });
  build();
  project.onTestsRerun(build);
}

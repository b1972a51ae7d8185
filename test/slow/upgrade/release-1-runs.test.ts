import { release1 } from './builds.js';
import { testRunsLeftBy } from './runs.js';

testRunsLeftBy(release1);

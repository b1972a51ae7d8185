import { release2 } from './builds.js';
import { testRunsLeftBy } from './runs.js';

testRunsLeftBy(release2);

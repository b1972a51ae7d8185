import { type ModelSource, hubCheckpoint, hubGguf } from './model-sources.js';
import { SMOLLM3_TEMPLATE } from './templates/smollm3.js';

export const SMOLLM3 = 'SmolLM3-3B-Q8_0';
/** No longer offered. Agent files, caches and runs of releases 1 and 2 may still name it. */
export const SMOLLM2 = 'SmolLM2-1.7B-Instruct-Q8_0';

/** Each stands in where the hub refuses those before it, as mirrors with an allow-list do. */
export const DEFAULT_MODELS: readonly ModelSource[] = [
  hubGguf(
    { repository: 'Qwen/Qwen3-4B-GGUF', revision: 'bc640142c66e1fdd12af0bd68f40445458f3869b' },
    'Qwen3-4B-Q4_K_M.gguf',
    { size: 2_497_280_256, sha256: '7485fe6f11af29433bc51cab58009521f205840f5b4ae3a32fa7f92e8534fdf5' },
  ),
  hubCheckpoint({
    name: SMOLLM3,
    repository: 'HuggingFaceTB/SmolLM3-3B',
    revision: 'fcdab600285a1a9288ed2b08a38e2499bb9cca79',
    template: SMOLLM3_TEMPLATE,
    files: {
      'config.json': {
        size: 1915,
        sha256: 'c72b1031274ff4626e434d0019e88e95a767460135db9ee492eb80652b786af1',
      },
      'tokenizer.json': {
        size: 17_208_819,
        sha256: '7b6a500b662a34eb3f0374db856ba4ad7de4c81040571d78dc0d357238930005',
      },
      'model-00001-of-00002.safetensors': {
        size: 4_966_315_264,
        sha256: 'e5eed4113a925264c33e3cdf76cd9f547c06a207ef2270914a7274a2bf685ffd',
      },
      'model-00002-of-00002.safetensors': {
        size: 1_183_919_744,
        sha256: '6c3ad90646457295723e4da5ee8afac47006e20407b122df5174693dd8d68a43',
      },
    },
  }),
];

import { type ModelSource, hubCheckpoint, hubGguf } from './model-sources.js';
import { SMOLLM_TEMPLATE } from './smollm-template.js';

export interface DefaultModels {
  preferred: ModelSource;
  /** For a hub that refuses the preferred one, as mirrors with an allow-list do. */
  fallback: ModelSource;
}

export const DEFAULT_MODELS: DefaultModels = {
  preferred: hubGguf({ repository: 'Qwen/Qwen3-4B-GGUF', revision: 'main' }, 'Qwen3-4B-Q4_K_M.gguf', {
    size: 2_497_280_256,
    sha256: '7485fe6f11af29433bc51cab58009521f205840f5b4ae3a32fa7f92e8534fdf5',
  }),
  fallback: hubCheckpoint({
    name: 'SmolLM2-1.7B-Instruct-Q8_0',
    repository: 'HuggingFaceTB/SmolLM2-1.7B-Instruct',
    revision: '31b70e2e869a7173562077fd711b654946d38674',
    template: SMOLLM_TEMPLATE,
    files: {
      'config.json': {
        size: 908,
        sha256: '994f50b16abb4ae00880baefe03c10260b5bd608d2bf586f7056ca05a534feea',
      },
      'tokenizer.json': {
        size: 2_104_556,
        sha256: '9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c',
      },
      'model.safetensors': {
        size: 3_422_777_952,
        sha256: 'f55217be716b6a997b97b9d8d7eb6fad02e00858f5010ec24f64603c3a98a0e8',
      },
    },
  }),
};

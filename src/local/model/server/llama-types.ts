/** The part of node-llama-cpp that the engine uses. The package is not a dependency, so neither are its types. */
export interface LlamaModule {
  getLlama(options: object): Promise<Llama>;
  LlamaGrammarEvaluationState: new (options: { model: Model; grammar: Grammar }) => object;
}

interface Llama {
  gpu: string | false;
  cpuMathCores: number;
  maxThreads: number;
  loadModel(options: { modelPath: string }): Promise<Model>;
  createGrammarForJsonSchema(schema: object): Promise<Grammar>;
  createGrammar(options: { grammar: string }): Promise<Grammar>;
}

interface Grammar {
  grammar: string;
}

export interface Model {
  trainContextSize: number;
  tokens: {
    bos: number | null;
    bosString: string | null;
    eosString: string | null;
    shouldPrependBosToken: boolean;
  };
  fileInfo: {
    metadata: { tokenizer: { chat_template?: string; ggml: { tokens: string[]; token_type?: number[] } } };
  };
  tokenize(text: string, specialTokens: boolean): number[];
  detokenize(tokens: number[], specialTokens: boolean, lastTokens: number[]): string;
  createContext(options: object): Promise<Context>;
}

export interface Context {
  contextSize: number;
  getSequence(): Sequence;
  /** A private field of node-llama-cpp: check that it still exists when upgrading. */
  _ctx: { sampleToken(...args: unknown[]): Promise<unknown> };
}

export interface Sequence {
  contextTokens: number[];
  nextTokenIndex: number;
  clearHistory(): Promise<void>;
  adaptStateToTokens(tokens: number[], allowShift: boolean): Promise<void>;
  evaluateWithoutGeneratingNewTokens(tokens: number[]): Promise<void>;
  evaluate(tokens: number[], options: object): AsyncIterable<number>;
  saveStateToFile(path: string): Promise<unknown>;
  loadStateFromFile(path: string, risk: { acceptRisk: true }): Promise<void>;
}

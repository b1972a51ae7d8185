/**
 * perdure's prompts. A run's first activity copies this table into its history,
 * so a change here never reaches a run in flight. Small models read slowly: keep it short.
 */
export const WORDING = {
  assistant: 'You are a careful assistant.',
  lang: 'Answer in the language with the BCP 47 tag {lang}.',
  units: 'Give measurements in {units} units.',
  output: 'Your final answer must be JSON that fits this schema: {schema}',
  overallTask: 'The overall task:\n{task}',
  conversation: 'The conversation before it:\n{conversation}',
  steering: 'Guidance from the operator, which holds from now on: {text}',
  json: 'Reply with JSON only, fitting this schema: {schema}',
  repair: 'That reply cannot be used: {problem}\nReply again.',
  noReply: '(no usable reply)',
  noTools: 'no tool is available now. Answer in plain words.',
  toOutput: 'Put this answer into the required JSON. Add no facts.\n\n{answer}',

  compact:
    'Summarise the work below for the one who will continue it. Keep every result, name, number, decision and error that may still matter, and say what is left to do.',
  summary: 'Summary of the earlier work:\n{summary}',
  clipped: 'They did not fit the context',
  noSummary: 'Earlier messages were dropped to fit the context.',

  denied: 'The operator denied this call, so it did not run. {reason}',
  edited: 'The operator changed the arguments to {arguments}.',
  unknownOutcome:
    'The outcome of this call is unknown: {cause}. It may or may not have taken effect. Look at the current state before you repeat it.',
  noAnswer:
    'Nobody answered within {time}. Go on with your best judgement, and say in your final answer what you assumed.',
  waited: 'Waited {time}. It is now {now}.',
  woken: 'Guidance from the operator ended the wait after {time}. It is now {now}.',
  pastTimeLimit: 'it passed its time limit, and may still be running',
  workerStopped: 'its worker stopped or fell silent, and the call may still be running',
  callFailed: 'The call failed: {cause}',
  noWorker: 'No worker on the task queue {taskQueue} took this call',
  error: 'Error:',
  unfinishedSkill: 'The skill did not finish ({stopReason}). {answer}',
  subAgent:
    'Another agent has given you one task. It sees only your final answer, and none of your calls or their results. So put in that answer all that it needs, and say what you could not find or do.',
  unfinishedSubAgent: 'The sub-agent did not finish ({stopReason}). {answer}',
  repeated: 'You already made this call and got this same result. Use it, or do something else.',
  skillFiles: 'Read files that this skill mentions with read_skill_file.',
  planFirst: 'List the few steps you would take, one short line each. Do not carry them out.\nTools: {tools}',
  advice: 'A first plan, as advice only:\n{plan}',
  escalate:
    'A smaller model keeps failing at this task with the errors below. In at most three lines, tell it what to change. Do not answer the task.\n\nTools:\n{tools}\n\nErrors:\n{errors}',
  escalationHint: 'HINT from a stronger model: {hint}',

  checkRules:
    'Check the draft against each rule. List every breach with its rule id, the subject that breaks it, and what is wrong. If the draft keeps every rule, the list is empty.\n\nRules:\n{rules}\n\nDraft:\n{draft}',
  unfinishedCheck: 'The check did not finish: {cause}',
  unreadableCritic: "The critic's replies could not be read",
  defaultRule: 'The draft does all that the task asks, and is correct.',

  nudge: 'it only says what you will do. Do it now with a tool, or give the final answer.',
  lastCall: 'No more tools can be used. Give your best final answer from what you have.',

  react:
    'Start every reply with a Thought, in which you reason step by step. Then write either one Action or the Final Answer. For example:\n\n{examples}\n\nYour tools are only these:\n{tools}\n\nAction is exactly one of: {names}.',
  reactExample:
    'Question: What does tea cost?\nThought: I need the price of tea.\nAction: tool_name\nAction Input: {"item": "tea"}\nObservation: {"price": 3}\nThought: The price is 3.\nFinal Answer: Tea costs 3.',
  reactFileExample:
    'Question: Read notes.md. Who wrote it?\nThought: I must read that file.\nAction: read_file\nAction Input: {"path": "notes.md"}\nObservation: {"content":"Notes, by Bo"}\nThought: The file names Bo.\nFinal Answer: Bo',
  reactUnitExample:
    'Question: Convert 9 days to hours.\nThought: I must convert days to hours.\nAction: unit_convert\nAction Input: {"value": 9, "from_unit": "days", "to_unit": "hours"}\nObservation: {"result":216}\nThought: That gave 216.\nFinal Answer: 216',
  reactMathExample:
    'Question: Ann invites 2 guests to tea. Each guest drinks 3 cups, and Ann drinks 1 cup less than a guest. A cup costs 375 yen. How much do they pay together?\nThought: First, the guests drink 2 * 3 = 6 cups. Next, Ann drinks 3 - 1 = 2 cups. So together they drink 6 + 2 = 8 cups. Finally, they pay 8 * 375 yen.\nAction: evaluate_expression\nAction Input: {"expression": "8 * 375"}\nObservation: {"result":3000}\nThought: That gave 3000.\nFinal Answer: 3000',
  reactFormat: '{reason}. Write either "Action:" and "Action Input:", or "Final Answer:".',
  failedAction: 'That Action failed. Take another, or reason out the Final Answer yourself.',
  workSoFar:
    'Your work so far, which may hold mistakes:\n{work}\n\nThe task again, to solve step by step: {task}',
  observation: 'Observation: {result}',

  // Told to think "step by step", a small model numbers its steps and goes on past the answer.
  chainOfThought: 'Explain your reasoning, then end with a line that starts "Final Answer:".',

  plan: 'Split a task into as few steps as it needs, at most {maxSteps}. Write each step as one full sentence with the task\'s own names and numbers. Do not carry the steps out.\n\nFor the task "Find the height of Ben Nevis and halve it", the steps are "Find the height of Ben Nevis" and "Divide that height by 2".\n\nSplit this task: {task}',
  replan:
    'Results so far:\n{results}\n\nThis step failed: {step}\nWhy: {reason}\n\nPlan another way, in at most {maxSteps} steps, each one full sentence. Leave out what is done. Plan the rest of this task: {task}',
  planTools: 'Whoever carries out the plan can: {abilities}',
  planContext: 'The plan:\n{plan}',
  planStep: 'Results so far:\n{results}\n\nDo only this step now: {step}',
  firstPlanStep: 'Do only this step now: {step}',
  stepTools: 'If one of these tools fits it, call it: {names}',
  stepReport: 'Was this step done, or did it fail? The step: {step}',
  stepDone: 'Result:',
  stepFailed: 'Failed:',
  stepStopped: 'It stopped with {stopReason}. {answer}',
  synthesise: 'Results:\n{results}\n\nFrom these results, give the final answer to the task: {task}',
  unfinishedPlan: 'This step failed, so say what is missing: {step}',

  lessons: 'Earlier attempts at this task failed. What you learned:\n{lessons}',
  judge:
    'An attempt at the task:\n{trajectory}\n\nGive your reason, then say whether its final answer solves the task.',
  unreadableJudge: "The judge's replies could not be read",
  attemptStopped: 'The attempt stopped with {stopReason}',
  reflect:
    'This attempt failed:\n{trajectory}\n\nFeedback:\n{feedback}\n\nIn two or three sentences, say what went wrong and what to do differently next time.',

  selfAsk:
    'Answer a question by asking short follow-up questions, one at a time. To ask one, set next to "follow_up" and put it in text. Use the question\'s own words, names and numbers. Where no fact is missing, next is "answer".\n\nQuestion: {task}\n\nWhat is your first follow-up question?',
  intermediate:
    'Intermediate answer: {answer}\n\nThe question was: {task}\nIf you now know enough, set next to "answer", and begin text with "The answer is".',
  followUp: 'Follow-up: {question}\nIntermediate answer: {answer}',
  lookUp: 'Answer only the question that the user asks now. Use a tool if one fits.',
  selfAskLast: 'Question: {task}\n{known}\nGive your best final answer from this.',

  claims:
    'Draft answer:\n{draft}\n\nList the claims in the draft that these tools can check, each as a full sentence.\nTools:\n{tools}',
  verify: 'Use a tool to check this claim: {claim}',
  gave: '{tool} {arguments} gave:',
  weigh:
    'Say what a claim says and what the evidence says, then compare them. It is supported if they agree, refuted if they differ, and unclear if the evidence is about something else. An example:\n{"reason": "The tool gave the result 126, and the result in the claim is 120. They differ.", "verdict": "refuted"}\n\nClaim: {claim}\n\nEvidence from tools:\n{evidence}',
  refutation: 'False: {claim}\nTrue: {evidence}',
  correct:
    'Draft answer:\n{draft}\n\nThe draft has false claims:\n{refuted}\n\nAnswer again, with the true results in place of the false claims and the rest kept: {task}',

  propose:
    'Steps so far:\n{steps}\n\nPropose one next step as the thought (idea {n} of {of}; make it your own). If the steps lead to the answer, give the whole answer as the thought and set final to true.',
  score:
    'Steps so far:\n{steps}\n\nScore from 0 (wrong, or a dead end) to 10 (surely right) how well these steps lead to a right answer.',
  concludeTree: 'Steps so far:\n{steps}\n\nGive your best final answer from these steps.',

  revise:
    'Your draft:\n{draft}\n\nIt was rejected:\n{failures}\n\nWrite a different draft that mends those failures, and keeps what was good. Reply with the whole new draft only.',
} as const;

/** What a worker says of a call that it will not run. No run pins these, since they describe the worker. */
export const REFUSALS = {
  noSuchTool: 'There is no tool {tool}. Use one of: {names}',
  needsApproval: 'This tool now needs approval, which only a new run can ask for.',
  cutShort: 'its worker stopped or fell silent, and the call may still be running',
} as const;

export type Phrase = keyof typeof WORDING;
export type Blanks = Record<string, string | number>;

const SMOLLM_WORDING = {
  // Under a "Thought:" it gives up on a word problem after one step, and feeds any two nouns to unit_convert.
  react:
    'Your tools are only these:\n{tools}\n\nFor a problem of several steps with small numbers, explain your reasoning. For anything else, take an Action. For example:\n\nQuestion: Ann invites 2 guests to tea. Each guest drinks 3 cups, and Ann drinks 1 cup less than a guest. A cup costs $4. How much do they pay together?\nTo find how much they pay, we first need the number of cups.\n\nThe guests drink 2 * 3 = 6 cups. Ann drinks 3 - 1 = 2 cups. Together they drink 6 + 2 = 8 cups.\n\nEach cup costs $4, so they pay 8 * $4 = $32.\n\nFinal Answer: 32\n\n{examples}',
  reactMathExample:
    'Question: What is 4816 times 375?\nThought: These numbers are large.\nAction: evaluate_expression\nAction Input: {"expression": "4816 * 375"}\nObservation: {"result":1806000}\nFinal Answer: 1806000\n\nQuestion: A ship carries 1806000 cans in 4816 crates. How many cans are in each crate?\nThought: These numbers are large.\nAction: evaluate_expression\nAction Input: {"expression": "1806000 / 4816"}\nObservation: {"result":375}\nFinal Answer: 375',
  // It copies the steps of any example into its plan.
  plan: "Rewrite this task as a list of one or two orders, with the task's own words and numbers. Do not carry them out.\n\nThe task: {task}",
  // Asked for a list of claims, it repeats one until the list is full.
  claims:
    'Draft answer:\n{draft}\n\nWhat does the draft give as the answer to the task? Write it as one claim, in one full sentence.',
  // Shown its draft, it copies that, mistakes and all.
  correct: '{task}\n\nA tool has worked it out:\n{evidence}\n\nAnswer in one sentence, with that result.',
} satisfies Partial<Record<Phrase, string>>;

export function wordingFor(model: string): Record<Phrase, string> {
  return /smollm(?![-_ ]?3(?!\d))/i.test(model) ? { ...WORDING, ...SMOLLM_WORDING } : WORDING;
}

/** Fills blanks in one pass, so that braces in a value stay text. */
export function fill(template: string, blanks: Blanks = {}): string {
  return template.replace(/\{(\w+)\}/g, (whole, name: string) => String(blanks[name] ?? whole)).trim();
}

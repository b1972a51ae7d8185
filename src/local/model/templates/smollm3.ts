/**
 * SmolLM3's own chat template drops an assistant's calls, leaves the system turn open where there are no tools,
 * and prints the date, which would spoil the prefix cache. This one keeps the headings and the text about tools
 * that the model was trained on. Each reply starts with an empty think block, which turns thinking off.
 *
 * Nothing follows a result: no reminder that was tried made the model call a second tool, and nor did an example.
 */
export const SMOLLM3_TEMPLATE: string = String.raw`
{%- set has_system = messages[0].role == 'system' -%}
{%- set assistant = '<|im_start|>assistant\n<think>\n\n</think>\n' -%}
{{- '<|im_start|>system\n## Metadata\n\nReasoning Mode: /no_think\n\n## Custom Instructions\n\n' -}}
{{- messages[0].content if has_system else 'You are a helpful assistant.' -}}
{%- if tools -%}
  {{- '\n\n### Tools\n\nYou may call one or more functions to assist with the user query.\nYou are provided with function signatures within <tools></tools> XML tags:\n\n<tools>\n' -}}
  {%- for tool in tools -%}
    {{- (tool.function | tojson) + '\n' -}}
  {%- endfor -%}
  {{- '</tools>\n\nFor each function call, return a json object with function name and arguments within <tool_call></tool_call> XML tags:\n<tool_call>\n{"name": <function-name>, "arguments": <args-json-object>}\n</tool_call>' -}}
  {{- '\n\nCall one function at a time, and wait for its result. Never guess what a function can tell you, and never calculate in your head.\n\n' -}}
{%- endif -%}
{{- '<|im_end|>\n' -}}
{%- for message in messages -%}
  {%- if message.role == 'assistant' -%}
    {{- assistant + message.content -}}
    {%- for call in message.tool_calls or [] -%}
      {{- '\n' if message.content or not loop.first else '' -}}
      {{- '<tool_call>\n{"name": ' + (call.function.name | tojson) + ', "arguments": ' + (call.function.arguments | tojson) + '}\n</tool_call>' -}}
    {%- endfor -%}
    {{- '<|im_end|>\n' -}}
  {%- elif message.role == 'tool' -%}
    {{- '<|im_start|>user\n<tool_response>\n' + message.content + '\n</tool_response><|im_end|>\n' -}}
  {%- elif not (loop.first and has_system) -%}
    {{- '<|im_start|>user\n' + message.content + '<|im_end|>\n' -}}
  {%- endif -%}
{%- endfor -%}
{%- if add_generation_prompt -%}
  {{- assistant -}}
{%- endif -%}`;

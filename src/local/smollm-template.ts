/**
 * SmolLM2's own chat template drops tools. This one lists them in the format that the model was
 * trained to call. Shown a bare result, the model repeats its call for ever, so a result is a user
 * turn that asks for the answer, or after an error for a corrected call. Each 100 tokens here cost seconds on a small machine.
 */
export const SMOLLM_TEMPLATE: string = String.raw`
{%- set has_system = messages[0].role == 'system' -%}
{{- '<|im_start|>system\n' + (messages[0].content if has_system else 'You are a helpful assistant.') -}}
{%- if tools -%}
  {{- '\n\nYou have access to the following tools:\n<tools>[' -}}
  {%- for tool in tools -%}
    {{- (tool.function | tojson) + ('' if loop.last else ', ') -}}
  {%- endfor -%}
  {{- ']</tools>\n\nTo use a tool, reply in exactly this format:\n' -}}
  {{- '<tool_call>[{"name": "tool_name", "arguments": {"argument": "value"}}]</tool_call>\n' -}}
  {{- 'If the request needs no tool, just do it yourself, as a helpful assistant would.' -}}
{%- endif -%}
{{- '<|im_end|>\n' -}}
{%- for message in messages -%}
  {%- if message.role == 'tool' -%}
    {%- if loop.first or messages[loop.index0 - 1].role != 'tool' -%}
      {{- '<|im_start|>user\n' -}}
    {%- endif -%}
    {{- 'The tool returned: ' + message.content + '\n' -}}
    {%- if loop.last or messages[loop.index0 + 1].role != 'tool' -%}
      {%- if message.content.startswith('Error') or message.content.startswith('REPEATED FAILURE') -%}
        {{- 'Call the tool again, with corrected arguments.<|im_end|>\n' -}}
      {%- else -%}
        {{- 'Now answer my question in plain words, using this result.<|im_end|>\n' -}}
      {%- endif -%}
    {%- endif -%}
  {%- elif not (loop.first and has_system) -%}
    {{- '<|im_start|>' + message.role + '\n' + (message.content or '') -}}
    {%- if message.tool_calls -%}
      {{- '<tool_call>[' -}}
      {%- for call in message.tool_calls -%}
        {{- '{"name": ' + (call.function.name | tojson) + ', "arguments": ' + (call.function.arguments | tojson) -}}
        {{- '}' if loop.last else '}, ' -}}
      {%- endfor -%}
      {{- ']</tool_call>' -}}
    {%- endif -%}
    {{- '<|im_end|>\n' -}}
  {%- endif -%}
{%- endfor -%}
{%- if add_generation_prompt -%}
  {{- '<|im_start|>assistant\n' -}}
{%- endif -%}`;

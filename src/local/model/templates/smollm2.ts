/**
 * SmolLM2's own chat template drops tools. This one lists them in the format that the model was
 * trained to call, ahead of the system prompt, so that the prefix cache keeps them across tasks. Each 100
 * tokens here cost seconds on a small machine.
 *
 * - Shown a whole JSON Schema, the model copies `type` and `properties` into its arguments.
 * - Shown a bare result, it repeats its call for ever, so a result is a user turn that says what to do.
 * - Once it has made the same failing call twice, it makes no other.
 * - Given a word problem (a long paragraph), it takes its first result for the answer, however unfit, so it is asked again.
 */
export const SMOLLM2_TEMPLATE: string = String.raw`
{%- set has_system = messages[0].role == 'system' -%}
{%- set seen = namespace(request='', calls='', again=false) -%}
{{- '<|im_start|>system\n' -}}
{%- if tools -%}
  {{- 'You have access to the following tools:\n<tools>[' -}}
  {%- for tool in tools -%}
    {%- set schema = tool.function.parameters or {} -%}
    {%- if schema.properties and not schema['$defs'] and not schema.definitions -%}
      {{- '{"name": ' + (tool.function.name | tojson) -}}
      {{- ', "description": ' + ((tool.function.description or '') | tojson) + ', "parameters": {' -}}
      {%- for name, value in schema.properties | items -%}
        {{- (name | tojson) + ': ' -}}
        {%- if value is mapping and value['type'] is string and (value | length) == 1 -%}
          {{- '"' + value['type'] + ('"' if name in (schema.required or []) else ', optional"') -}}
        {%- else -%}
          {{- value | tojson -}}
        {%- endif -%}
        {{- '' if loop.last else ', ' -}}
      {%- endfor -%}
      {{- '}}' -}}
    {%- else -%}
      {{- tool.function | tojson -}}
    {%- endif -%}
    {{- '' if loop.last else ', ' -}}
  {%- endfor -%}
  {{- ']</tools>\n\nTo use a tool, reply in exactly this format:\n' -}}
  {{- '<tool_call>[{"name": "tool_name", "arguments": {"argument": "value"}}]</tool_call>\n' -}}
  {{- 'If the request needs no tool, just do it yourself, as a helpful assistant would.\n\n' -}}
{%- endif -%}
{{- (messages[0].content if has_system else 'You are a helpful assistant.') + '<|im_end|>\n' -}}
{%- for message in messages -%}
  {%- if message.role == 'tool' -%}
    {%- if loop.first or messages[loop.index0 - 1].role != 'tool' -%}
      {{- '<|im_start|>user\n' -}}
    {%- endif -%}
    {{- 'The tool returned: ' + message.content + '\n' -}}
    {%- if loop.last or messages[loop.index0 + 1].role != 'tool' -%}
      {%- if message.content.startswith('Error') or message.content.startswith('REPEATED FAILURE') -%}
        {%- if seen.again -%}
          {{- 'Make no more calls. In plain words, solve what I asked step by step, or say that you cannot.' -}}
        {%- else -%}
          {{- 'Call the tool again, with corrected arguments.' -}}
        {%- endif -%}
        {{- '<|im_end|>\n' -}}
      {%- elif (seen.request | length) > 160 and '\n' not in seen.request -%}
        {{- 'That may be only a part of it, or of no use. Now solve this step by step, in plain words:\n' + seen.request + '<|im_end|>\n' -}}
      {%- else -%}
        {{- 'Now answer my question in plain words, using this result.<|im_end|>\n' -}}
      {%- endif -%}
    {%- endif -%}
  {%- elif not (loop.first and has_system) -%}
    {%- if message.role == 'user' and not seen.request -%}
      {%- set seen.request = message.content -%}
    {%- elif message.role == 'assistant' and not message.tool_calls -%}
      {%- set seen.request = '' -%}
    {%- endif -%}
    {{- '<|im_start|>' + message.role + '\n' + (message.content or '') -}}
    {%- if message.tool_calls -%}
      {%- set calls = message.tool_calls | map(attribute='function') | list | tojson -%}
      {%- set seen.again = calls == seen.calls -%}
      {%- set seen.calls = calls -%}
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

import openai
import pytest

PRODUCT = [{"role": "user", "content": 'evaluate_expression {"expression": "48213 * 977"}'}]
ANSWER = '{"result":47104101}'


def test_agents_are_models(client):
    assert [model.id for model in client.models.list()] == ["clerk", "refunds"]
    with pytest.raises(openai.NotFoundError, match="use one of clerk, refunds"):
        client.chat.completions.create(model="gpt", messages=PRODUCT)
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").models.list()


def test_an_answer(client, server):
    completion = client.chat.completions.create(model="clerk", messages=PRODUCT, temperature=0.2)
    [choice] = completion.choices
    assert (choice.message.content, choice.finish_reason) == (ANSWER, "stop")
    run = server.perdure("inspect", completion.id)
    assert [step["kind"] for step in run["steps"]] == ["model", "tool", "model"]
    assert completion.usage.prompt_tokens == run["usage"]["inputTokens"] > 0


def test_a_streamed_answer(client):
    *chunks, last = client.chat.completions.create(
        model="clerk", messages=PRODUCT, stream=True, stream_options={"include_usage": True}
    )
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == ANSWER
    assert chunks[-1].choices[0].finish_reason == "stop"
    assert last.usage.total_tokens > 0


def test_one_key_is_one_run(client):
    def ask(key):
        headers = {"Idempotency-Key": key}
        return client.chat.completions.create(model="clerk", messages=PRODUCT, extra_headers=headers).id

    assert ask("first") == ask("first") != ask("second")


def test_a_run_that_needs_a_person_is_an_error_and_is_not_retried(client):
    messages = [{"role": "user", "content": "get_current_datetime {}"}]
    with pytest.raises(openai.UnprocessableEntityError, match="waits for approval") as raised:
        client.chat.completions.create(model="clerk", messages=messages)
    assert raised.value.code == "run_waiting"
    assert raised.value.request.headers["x-stainless-retry-count"] == "0"
    with pytest.raises(openai.APIError, match="waits for approval"):
        list(client.chat.completions.create(model="clerk", messages=messages, stream=True))

"""Plays the scenario named on the command line, and prints how many of its jobs were lost."""

import asyncio
import sys
import time

import openai
import tenacity

stock = openai.AsyncOpenAI()
bare = stock.with_options(max_retries=0)


def ask(prompt="Hello", client=stock, max_tokens=300, **options):
    messages = [{"role": "user", "content": prompt}]
    return client.chat.completions.create(
        model="gpt-4.1", messages=messages, max_tokens=max_tokens, **options
    )


async def in_outer_loop(wait, prompt="Hello"):
    stop = tenacity.stop_after_attempt(3)
    retrying = tenacity.AsyncRetrying(stop=stop, wait=tenacity.wait_fixed(wait), reraise=True)
    async for attempt in retrying:
        with attempt:
            await ask(prompt)


async def after(seconds, job):
    await asyncio.sleep(seconds)
    await job


async def hammer():
    for _ in range(100):
        try:
            return await ask(f"It is {time.time()}", bare)
        except openai.RateLimitError as error:
            last = error
    raise last


async def pour_in():
    await asyncio.gather(ask(client=bare), return_exceptions=True)
    jobs = [after(0.5 + n / 300, ask(f"Job {n}", bare)) for n in range(30)]
    await asyncio.gather(*jobs, return_exceptions=True)


async def take_samples():
    for _ in range(5):
        await asyncio.gather(after(0.1, ask(client=bare)), return_exceptions=True)


async def retry_by_hand():
    for _ in range(5):
        try:
            return await ask(client=bare)
        except openai.RateLimitError as error:
            last = error
            await asyncio.sleep(0.1)
    raise last


async def read_stream():
    stream = await ask(stream=True)
    if not [chunk async for chunk in stream][-1].choices[0].finish_reason:
        raise openai.OpenAIError("the stream ended early")


async def replay_stream():
    try:
        await read_stream()
    except openai.OpenAIError:
        await after(0.5, read_stream())


SCENARIOS = {
    "distinct-batch": lambda: [ask(f"Job {n}") for n in range(140)],
    "identical-batch": lambda: [ask() for _ in range(140)],
    "batch-in-outer-loop": lambda: [in_outer_loop(1.5, f"Job {n}") for n in range(140)],
    "five-identical": lambda: [after(n * 0.2, ask()) for n in range(5)],
    "outer-loop": lambda: [in_outer_loop(1.1)],
    "hasty-outer-loop": lambda: [in_outer_loop(0.1)],
    "changing-prompt": lambda: [hammer()],
    "new-requests": lambda: [pour_in()],
    "samples": lambda: [take_samples()],
    "own-loop": lambda: [retry_by_hand()],
    "one-try": lambda: [ask(client=bare)],
    "read-stream": lambda: [read_stream()],
    "replay-stream": lambda: [replay_stream()],
    "nothing": list,
    "ten-at-once": lambda: [ask(f"Job {n}") for n in range(10)],
    "huge-cap": lambda: [ask(client=bare, max_tokens=120_000)],
}


async def main():
    results = await asyncio.gather(*SCENARIOS[sys.argv[1]](), return_exceptions=True)
    errors = [result for result in results if isinstance(result, Exception)]
    assert all(isinstance(error, openai.OpenAIError) for error in errors), errors
    print(len(errors))


asyncio.run(main())

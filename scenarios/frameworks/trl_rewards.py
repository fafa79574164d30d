"""A reward for `trl grpo` that differs among the completions of a random model."""


def letters(completions: list[str], **_: object) -> list[float]:
    return [float(sum(map(str.isalpha, completion))) for completion in completions]

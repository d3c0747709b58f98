"""A model's special tokens, which are known by their shape, and the thinking that they enclose."""

import re

from onze.core.errors import OnzeError

# Such as <think>, </s>, <end_of_turn>, <|im_end|>, <|channel>, <channel|>, [THINK] and [|end|].
_BAR = "|\N{FULLWIDTH VERTICAL LINE}"
_NAME = r"[a-z][\w:\N{LOWER ONE EIGHTH BLOCK}-]{0,60}"
_TOKEN = rf"[<\[◁][{_BAR}]?/?(?P<name>{_NAME})[{_BAR}]?[>\]▷]"
_TOKENS = re.compile(_TOKEN)
_HAS_A_BAR = re.compile(f"[{_BAR}]")

_THOUGHT = re.compile("think|thought|reasoning|analysis|scratchpad")
_THOUGHT_FOLLOWS = re.compile(rf"(?:{_THOUGHT.pattern})(?:s|ing)?\b")
_CLOSES = re.compile(rf"/|(?<![a-z])(?:end|stop)|^<[^{_BAR}]*[{_BAR}]>")
_MODELS_TURN = re.compile(rf"{_TOKEN}(?:model|assistant|final)(?=[\n<])")
_USERS_TURN = re.compile(rf"\n(?:user|human):|{_TOKEN}user[\n<]|[<\[][{_BAR}]user|\[inst]")


def spoken_part(reply: str) -> str:
    """What a lower-case reply says after its thinking, without its special tokens."""
    text = _without_last_tokens(_after_thinking(reply))
    if _USERS_TURN.search(text):  # a model that was not stopped
        raise OnzeError("The reply goes on to a turn of the user's. End it with your move.")
    # Before the end, a tag without a bar may be the model's own, as in <confidence>7.
    text = _MODELS_TURN.sub("\n", text)
    return _TOKENS.sub(lambda token: "" if _HAS_A_BAR.search(token[0]) else token[0], text)


def _after_thinking(text: str) -> str:
    """Some chat templates write the opening token, so a closing one counts by itself."""
    start, opened_by = 0, None
    for token in _TOKENS.finditer(text):
        name = token["name"].rstrip("0123456789")
        if _THOUGHT.search(name):  # <think> ... </think>
            closes = bool(_CLOSES.search(token[0]))
        elif _labels_a_thought(token):  # <|channel>thought ... <channel|>
            closes = False
        elif name in (opened_by, "channel"):
            closes = True
        else:
            continue
        start, opened_by = (token.end(), None) if closes else (start, name)
    if opened_by:
        raise OnzeError("The reply ends before its thinking does.")
    return re.sub("^final(?![ _]?[a-z])", "", text[start:])  # the name of a channel


def _labels_a_thought(token: re.Match[str]) -> bool:
    label = _THOUGHT_FOLLOWS.match(token.string, token.end())
    if not label or _CLOSES.search(token[0]):
        return False
    return token["name"] == "channel" or token.string.startswith(("\n", "<"), label.end())


def _without_last_tokens(text: str) -> str:
    """They end a line, which shows that the reply was not cut off."""
    end = len(text)
    for token in reversed(list(_TOKENS.finditer(text))):
        is_remark = text[token.start() - 1 : token.start() + 1] == " ["  # as in "5 [rejected]"
        if text[token.end() : end].strip() or is_remark or token[0] in ("<answer>", "<move>"):
            break
        end = token.start()
    return text if end == len(text) else text[:end] + "\n"

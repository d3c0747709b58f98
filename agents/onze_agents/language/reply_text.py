"""A language model's reply as plain sentences, without its thoughts and its markup."""

import re
import unicodedata

from onze_agents.language.moves import with_cards_as_numbers

# The words that announce an answer, as in "Final move: 7".
LABEL = (
    r"(?:^|\b(?:my|your|final|best|chosen|selected) )"
    r"(?:answer|move|choice|decision|action|reply|response|output|card)"
)

_PLAIN_PUNCTUATION = str.maketrans(
    {"\N{RIGHT SINGLE QUOTATION MARK}": "'", "\N{EN DASH}": " - ", "\N{EM DASH}": " - "}
)
_THINK = "(?:think|thinking|thoughts?|reasoning|analysis|scratchpad)"
_THOUGHTS = (
    re.compile(rf"[<\[]({_THINK})[>\]].*?(?:[<\[]/\1[>\]]|\Z)", re.DOTALL),
    re.compile(rf"\A.*[<\[]/{_THINK}[>\]]", re.DOTALL),  # a chat template wrote the opening tag
)
_ANSWER_TAG = re.compile(r"<(?:final_)?(?:answer|move|action)>\s*|\\boxed\{")
_OTHER_TAG = re.compile(r"</?[a-z_|]{1,30}>|~~.{1,80}?~~")
_MARKUP = re.compile(r"\\text\w*|\\[()]|[*_`#\"“”{}\[\]$\\>|]|(?<![a-z0-9])'|'(?![a-z])")
_BULLET = re.compile(r"^(?:[-+•] |\d+[.)] (?=\d))", re.MULTILINE)
_LIST_NUMBER = re.compile(r"(\d{1,2})[.)](?: |$)")
_NUMBER_WORDS = ("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven")


def plain_sentences(reply: str) -> list[str]:
    """The sentences are in lower case, and have every card as its number."""
    text = unicodedata.normalize("NFKC", reply).lower().translate(_PLAIN_PUNCTUATION)
    text = _in_digits(_without_layout(_without_markup(text)))
    sentences = [sentence.strip(" .!;") for sentence in re.split(r"\n|(?<=[.!?;]) ", text)]
    return [sentence for sentence in sentences if sentence]


def _without_markup(text: str) -> str:
    for thoughts in _THOUGHTS:
        text = thoughts.sub("\n", text)
    text = _ANSWER_TAG.sub("\nanswer: ", text)
    return _MARKUP.sub("", _OTHER_TAG.sub("\n", text))


def _without_layout(text: str) -> str:
    """Drop the marks of lists, and join the lines over which one answer is spread."""
    lines = [" ".join(line.split()) for line in text.splitlines() if line.strip()]
    text = _BULLET.sub("", "\n".join(_without_list_numbers(lines)))
    text = re.sub(r"\n(?=(?:target|guess|name|naming|value):)", " ", text)
    return re.sub(rf"({LABEL}:|,)\n", r"\1 ", text, flags=re.MULTILINE)


def _in_digits(text: str) -> str:
    text = re.sub(r"\b(player|card|naming|play|play the) one\b(?! of)", r"\1 1", text)
    for number, word in enumerate(_NUMBER_WORDS, start=2):
        text = re.sub(rf"\b{word}\b(?! cards)", str(number), text)
    return with_cards_as_numbers(text)


def _without_list_numbers(lines: list[str]) -> list[str]:
    """Lines that count up from 1 are a list, while "7. It protects me." is an answer."""
    numbered: set[int] = set()
    items: list[int] = []
    for place, line in enumerate(lines):
        found = _LIST_NUMBER.match(line)
        if found and found[1] == "1":
            items = [place]
        elif found and items and int(found[1]) == len(items) + 1:
            items.append(place)
            numbered.update(items)
    return [
        line.partition(" ")[2] if place in numbered else line for place, line in enumerate(lines)
    ]

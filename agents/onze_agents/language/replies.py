"""The move that a language model's reply ends with.

Earlier text is never searched for a move, and an ending counts only if every word of it is known
here. Asking again costs one call, while a misread move is charged to the model as a mistake.
"""

import json
import re
from typing import Unpack

from numpy.typing import ArrayLike

from onze.core.errors import OnzeError
from onze.core.options import GameOptions, Options
from onze.core.words import player_names
from onze_agents.language.moves import PartialMove, with_cards_as_numbers
from onze_agents.language.prompt import OWN_SEAT, legal_actions_in, request_for

_NO_MOVE = "The reply does not end with one move on a line of its own."

# Tags such as <think>, [THINK], <seed:think>, <|begin_of_thought|> and <|channel|>analysis.
_THINK = r"(?:\w{1,9}:)?(?:think|thinking|thoughts?|reasoning|analysis|scratchpad)[>\]▷]"
_THINKING_STARTS = re.compile(rf"[<\[◁]{_THINK}|<\|begin_of_thought\|>|<\|channel\|>analysis")
_THINKING_ENDS = re.compile(rf"[<\[◁]/{_THINK}|<\|end_of_thought\|>|<\|channel\|>final")
_NEXT_TURN = re.compile(r"\n(?:user|human):|<\|im_start\|>user")  # a model that was not stopped
_JSON_START = re.compile(r"""\{\s*["']""")
_MARKUP = re.compile(r"<\|\w+\|>|</(?:s|answer|move)>|\\(?:boxed|text\w*|[][()])|[*_`\"“”{}$]")
_LIST_ITEM = re.compile(r"(?:[-+•]|\d+[.)]) ")
_SENTENCE_BREAK = re.compile(r"(?<=[.!])(?<!\.\.\.|vs\.|\.g\.) |(?<=\?) (?!\d)")

_LABEL = "(?:(?:the|my) ?)?(?:(?:final|best|chosen) ?)?(?:answer|move|choice|decision|action)"
_VERB = "(?:play|choose|pick|use|go with)"
_LEAD = (
    r"(?:#+ (?=[a-z]))?(?:(?:so|therefore|thus|okay|ok),? )?"
    rf"(?:(?P<label>(?:here is |here's )?{_LABEL} ?:) )?"
    rf"(?:(?P<decision>(?:i |i'll |i will )?{_VERB}(?: to play)?|{_LABEL} is(?: to play)?):? )?"
)
_ENDING = re.compile(
    rf"(?P<lead>{_LEAD}(?:the |my )?(?:card )?)"
    r"(?P<move>(?P<card>\d{1,2})"
    r"(?:,? (?:on|at|against|targeting) (?P<target>player \d|myself|yourself|(?:my|the) opponent))?"
    r"(?:,? (?:and )?(?:naming|guess(?:ing)?|taking)(?: back)? (?P<value>\d+|nothing)(?: back)?)?"
    r")[.!]?"
)


def parse_move(reply: str, mask: ArrayLike, **options: Unpack[GameOptions]) -> int:
    """The number of the legal action that a reply to `move_prompt` ends with.

    The ending is a JSON object, a marked answer such as "Final answer: 7", or a last line or
    sentence that is a move and little else. Players are numbered as in the prompt.

    Args:
        reply: The model's text.
        mask: The 63 flags that mark the legal actions.
        **options: The game's options.

    Raises:
        OnzeError: If the reply does not end with one whole legal move. The message is worded for
            the model, so it can go into the next prompt.

    Example:
        >>> import numpy as np
        >>> mask = np.isin(np.arange(63), [11, 15])  # 5 on Player 1, or 7
        >>> parse_move("Playing 5 on Player 1 is too risky. I'll go with **Italia**.", mask)
        15
    """
    if not isinstance(reply, str):
        raise OnzeError(f"a reply must be text, not {reply!r:.80}")
    players, actions = Options.parse(options).num_players, legal_actions_in(mask)
    legal = PartialMove.among(actions, OWN_SEAT, players)
    request = request_for(actions, player_names(players, you=OWN_SEAT)).lower()

    # Some clients return the prompt too, and some chat templates write the opening think tag.
    text = reply.lower().replace("\r\n", "\n").rpartition(request)[2]
    text = _THINKING_ENDS.split(text)[-1]
    if _THINKING_STARTS.search(text):
        raise OnzeError("The reply ends before its thinking does.")
    if _NEXT_TURN.search(text):
        raise OnzeError("The reply goes on to a turn of the user's. End it with your move.")
    if _JSON_START.search(text):
        answers, text = _split_at_json(text)
        if not _plain(text):
            chosen = {_action(_ending(_plain(answer)), legal) for answer in answers}
            if len(chosen) != 1:
                raise OnzeError('The JSON object must give one move, under the key "move".')
            return chosen.pop()

    is_closed = text.rstrip(" ").endswith((*'.!*`"”}$>', "\n"))
    ending = _last_words(text, is_closed)
    may_lack_a_digit = not is_closed and (ending["value"] or ending["move"]) == "1"
    if may_lack_a_digit and ending["move"] not in map(_plain, request.splitlines()):
        raise OnzeError("The reply may be cut off. Write the move as it is listed.")
    return _action(ending, legal)


def _split_at_json(text: str) -> tuple[list[str], str]:
    """The answers in the reply's one JSON object, and the text after it."""
    start = next(_JSON_START.finditer(text)).start()
    try:  # as pairs, so that a repeated key hides no answer
        pairs, end = json.JSONDecoder(object_pairs_hook=list, strict=False).raw_decode(text, start)
    except (ValueError, RecursionError):
        raise OnzeError("The JSON object is not valid, or not complete.") from None
    before = text[:start].rstrip(" ")
    stands_alone = not before or before.endswith((*".!:`\n", "`json"))
    if not stands_alone or before.rstrip().endswith("[") or _JSON_START.search(text, end):
        raise OnzeError(_NO_MOVE)
    return [str(value) for key, value in pairs if re.fullmatch(_LABEL, _plain(key))], text[end:]


def _plain(line: str) -> str:
    line = re.sub(r"^\s*\* ", "- ", line).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return with_cards_as_numbers(" ".join(_MARKUP.sub("", line).split()))


def _last_words(text: str, is_closed: bool) -> re.Match[str]:
    """The last sentence, unless it may be part of a longer one or of a list."""
    text = re.sub(r"<(?:answer|move)>\s*", "\nanswer: ", text).replace("```text\n", "\n")
    *earlier, line = ["", *filter(None, map(_plain, text.splitlines()))]
    *beginning, sentence = _SENTENCE_BREAK.split(line)
    ending = _ending(sentence)
    previous = [*earlier, *beginning][-1]

    # "So 5" and "The 5" may have been cut off, and "I won't play:" may stand on the line above.
    fills_line = not beginning and (ending["decision"] or not ending["lead"])
    is_whole = is_closed or fills_line or ending["label"]
    is_afterthought = beginning and ending["lead"] in ("the ", "my ")  # "I keep one. The 5."
    runs_on = re.search(r"(?::|n't|\b(?:or|not|never|play))$", previous) or (
        not beginning and not ending["label"] and _follows_open_line(text)
    )
    clause = re.split("[.,!?] ", previous)[-1]
    is_introduced = any(re.fullmatch(_LEAD, clause + end) for end in (" ", ": "))

    sibling = _ENDING.fullmatch(previous.rstrip(","))
    is_listed = sibling and sibling["lead"] == ending["lead"] and sibling["move"] != ending["move"]
    is_list_item = _LIST_ITEM.match(line) and not ending["label"]
    is_list_number = line.rstrip(".") == ending["card"] and any(
        above.startswith(f"{int(ending['card']) - 1}. ") for above in earlier
    )
    if is_listed or is_list_item or is_list_number:
        raise OnzeError("The reply ends with a list, and not with one move.")
    if not is_whole or is_afterthought or (runs_on and not is_introduced):
        raise OnzeError(_NO_MOVE)
    return ending


def _follows_open_line(text: str) -> bool:
    """Whether the last line stands right under a heading, a question or half a sentence."""
    above = ["", "", *"\n".join(map(_plain, text.splitlines())).strip().splitlines()][-2]
    return bool(above) and not above.endswith((".", "!")) and not _LIST_ITEM.match(above)


def _ending(sentence: str) -> re.Match[str]:
    ending = _ENDING.fullmatch(sentence)
    if not ending:
        raise OnzeError(_NO_MOVE)
    return ending


def _action(ending: re.Match[str], legal: PartialMove) -> int:
    card, target, value = ending.group("card", "target", "value")
    if target and target.endswith("opponent"):
        target = "player 1" if legal.players == 2 else None
    move = legal.answered(card)
    if target:
        move = move.answered(f"on {target}")
    if value:
        move = move.answered(f"naming {value}")
    if move.action is None:
        raise OnzeError(f"The move is not complete. {move.what_fits(move.asking)}")
    return move.action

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
from onze_agents.language.special_tokens import spoken_part

_NO_MOVE = "The reply does not end with one move on a line of its own."

_JSON_START = re.compile(r"""\{\s*["']""")
_STRING_OR_BRACE = re.compile(r'"(?:[^"\\]|\\.)*"?|[{}]')
_MARKUP = re.compile(r"</(?:answer|move)>|\\(?:boxed|text\w*|[][()])|[*_`\"“”{}$]")
_LIST_ITEM = re.compile(r"(?:[-+•]|\d+[.)]) ")
_SENTENCE_BREAK = re.compile(r"(?<=[.!])(?<!\.\.\.|vs\.|\.g\.) |(?<=\?) (?!\d)")

_QUALITY = "final|chosen|best|better|optimal|safe(?:r|st)?|strong(?:er|est)|right|correct|only"
_LABEL = f"(?:(?:the|my) ?)?(?:(?:{_QUALITY}) ?)?(?:answer|move|choice|decision|action)"
_VERB = "(?:play|choose|pick|use|go with)"
_LEAD = (
    r"(?:#+ (?=[a-z]))?(?:(?:so|therefore|thus|okay|ok),? )?"
    rf"(?:(?P<label>(?:here is |here's )?{_LABEL} ?:) )?"
    rf"(?:(?P<decision>(?:i |i'll |i will )?{_VERB}(?: to play)?|{_LABEL} is(?: to play)?):? )?"
)
# Above a move, these words show that it is turned down, supposed, one of several, or no move.
_DOUBT = re.compile(
    r"n't\b|\b(?:not|cannot|never|avoid\w*|reject\w*|instead|rather|than|bad|wors[et]|wrong|mistake"
    r"|los(?:e|es|ing)|risk(?:y|ier|iest)|dangerous|weak\w*|poor|discarded"
    r"|if|unless|or|could|might|maybe|consider\w*|example|let me|let's|evaluat\w*|analy\w*"
    r"|options|moves|choices|plays|\w+ities|candidates?|alternativ\w*|(?:option|move) \w"
    r"|first|second|next|other|else|hold\w*|hand|cards|keep|they|their|\d's|opponent's)\b"
)
_NEW_CLAUSE = re.compile(" (?:and|so|but) ")
_BEST_MOVE_IS = re.compile(r"(?:best|optimal|safest|strongest) (?:move|play|choice)\b.{,200} is:$")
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

    # Some clients return the prompt too.
    text = spoken_part(reply.lower().replace("\r\n", "\n").rpartition(request)[2])
    if objects := _objects_in(text):
        start, end = objects[-1]
        stands_alone = _may_precede_json(text[:start])
        if not _plain(text[end:]):
            if not stands_alone or any(_answers_in(text[a:b]) for a, b in objects[:-1]):
                raise OnzeError(_NO_MOVE)
            return _json_action(text[start:end], legal)
        text = text[end:] if stands_alone else f"{text[:start]}data{text[end:]}"

    is_closed = text.rstrip(" ").endswith((*'.!*`"”}$>', "\n"))
    ending = _last_words(text, is_closed, request.splitlines())
    may_lack_a_digit = not is_closed and (ending["value"] or ending["move"]) == "1"
    if may_lack_a_digit and ending["move"] not in map(_plain, request.splitlines()):
        raise OnzeError("The reply may be cut off. Write the move as it is listed.")
    return _action(ending, legal)


def _objects_in(text: str) -> list[tuple[int, int]]:
    """Where each JSON object starts and ends. The model's notes may hold Python's dicts too."""
    objects, end = [], 0
    while opening := _JSON_START.search(text, end):
        depth = 0
        for piece in _STRING_OR_BRACE.finditer(text, opening.start()):
            depth += (piece[0] == "{") - (piece[0] == "}")
            if depth == 0:
                break
        if depth:
            raise OnzeError("The JSON object is not complete.")
        end = piece.end()
        objects.append((opening.start(), end))
    return objects


def _may_precede_json(text: str) -> bool:
    before = text.rstrip(" ")
    has_ended = not before or before.endswith((*".!:`\n", "`json"))
    return has_ended and not before.rstrip().endswith("[")


def _answers_in(json_object: str) -> list[str]:
    try:  # as pairs, so that a repeated key hides no answer
        pairs = json.loads(json_object, object_pairs_hook=list, strict=False)
    except (ValueError, RecursionError):
        return []
    return [str(value) for key, value in pairs if re.fullmatch(_LABEL, _plain(key))]


def _json_action(json_object: str, legal: PartialMove) -> int:
    chosen = {_action(_ending(_plain(answer)), legal) for answer in _answers_in(json_object)}
    if len(chosen) != 1:
        raise OnzeError('The JSON object must be valid, and give one move under the key "move".')
    return chosen.pop()


def _plain(line: str) -> str:
    line = re.sub(r"^\s*\* ", "- ", line).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return with_cards_as_numbers(" ".join(_MARKUP.sub("", line).split()))


def _last_words(text: str, is_closed: bool, listed: list[str]) -> re.Match[str]:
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
    # The prompt asks for this, so it counts unless the words above speak against it.
    above = _NEW_CLAUSE.split(_BEST_MOVE_IS.sub("", clause))[-1]
    is_as_asked = _last_line(text) in listed and not _DOUBT.search(above)

    sibling = _ENDING.fullmatch(previous.rstrip(","))
    is_listed = sibling and sibling["lead"] == ending["lead"] and sibling["move"] != ending["move"]
    is_list_item = _LIST_ITEM.match(line) and not ending["label"]
    is_list_number = line.rstrip(".") == ending["card"] and any(
        item.startswith(f"{int(ending['card']) - 1}. ") for item in earlier
    )
    if is_listed or is_list_item or is_list_number:
        raise OnzeError("The reply ends with a list, and not with one move.")
    if not is_whole or is_afterthought or (runs_on and not (is_introduced or is_as_asked)):
        raise OnzeError(_NO_MOVE)
    return ending


def _last_line(text: str) -> str:
    """As it was written, so that "7 (Italia)" is told from a "7" that may count anything."""
    lines = [_MARKUP.sub("", line).strip(" .") for line in text.splitlines()]
    return ["", *filter(None, lines)][-1]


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

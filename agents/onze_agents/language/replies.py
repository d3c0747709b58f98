"""Which move a language model's reply settles on.

A reply may name many moves on its way to one. Each mention is graded by the words around it, and
the last of the firmest counts. Where that leaves a doubt the reply is refused, because asking
again costs one call, while a misread move is charged to the model as a mistake.
"""

import contextlib
import re
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple, Unpack

from numpy.typing import ArrayLike

from onze.core.errors import OnzeError
from onze.core.options import GameOptions, Options
from onze.engine.actions import NO_TARGET
from onze_agents.language.moves import NOTHING, ONESELF, Part, PartialMove
from onze_agents.language.prompt import OWN_SEAT, legal_actions_in
from onze_agents.language.reply_text import LABEL, plain_sentences


class _Stance(IntEnum):
    REJECTED = 0  # "not 7", "7 is a mistake"
    NAMED = 1  # "playing 7 protects me"
    DECIDED = 2  # "I will play 7", or "7" on its own
    LABELLED = 3  # "Answer: 7", or "7" on its own at the end


class _Mention(NamedTuple):
    card: str
    target: str | None
    value: str | None
    stance: _Stance

    @property
    def move(self) -> tuple[str, str | None, str | None]:
        return self.card, self.target, self.value


# A move, as models word it.
_ARTICLES = r"(?:(?:the|an?|my|your|card|number|value):? )*"
_JOIN = r",? \(?(?:and |to |by |i |i'll |will )*"
_OPPONENT = "opponent"
_WHO = rf"(?:(?:the|my) )?(?:player ?|p)?(?P<target>\d|{'|'.join(ONESELF)}|{_OPPONENT})\b"
_TARGET = (
    rf"{_JOIN}(?:(?:on|target\w*):?|(?:\w+ ){{0,2}}(?:at|against|with)(?! \d)) {_WHO}"
    r"(?:'s (?:card|hand))?"
)
_VALUE = (
    rf"{_JOIN}(?:nam(?:e|ing)|guess(?:ing)?|tak(?:e|ing)|value)(?: back)?:? "
    r"(?:(?:that )?(?:player (?P<holder>\d)|they|he|she) (?:has|have|holds?) )?"
    rf"{_ARTICLES}(?P<value>\d+|{'|'.join(NOTHING)})\b(?: back)?\)?"
)
_MOVE = re.compile(
    rf"(?<![\w./])(?P<card>\d{{1,2}})\b(?![%/]|\.\d)(?: card)?(?:{_TARGET})?(?:{_VALUE})?"
    r"(?: (?:on|at|against|for) player (?P<late_target>\d)\b)?"
)

# The words before a move, back to the start of its clause.
_CLAUSE_START = re.compile(r", | - |\b(?:but|so|because|therefore|thus) |(?:\d|\band) (?=i\b)")
_CHOOSE = (
    r"(?:play(?:ing)?|choos(?:e|ing)|chose|pick|select|use|discard|recommend|suggest"
    r"|(?:go|going|stick) (?:with|for)|opt for|settle on)(?: to play| playing)?:?"
)
_SUBJECT = (
    r"(?:i|we|you|let's|let me)(?:'ll|'d|'m|'ve)?"
    r"(?: (?:will|would|shall|should|must|am|have|going|want|like|decided?|to|just|now|\w+ly))*"
)
_BEST = "(?:best|better|safest|safer|strongest|stronger|optimal|right|correct)"
_LABELLED = re.compile(
    rf"(?:{LABEL} ?[:=]|\bfinal \w+ is:?) (?:(?:{_SUBJECT} )?{_CHOOSE} )?{_ARTICLES}$"
)
_DECIDED = re.compile(
    rf"(?:(?:\b{_SUBJECT} |^|\b{_BEST} to )(?!(?<!\w )playing){_CHOOSE}"
    rf"|\b(?:{_BEST}|my|the) (?:answer|move|play|option|choice)(?: \w+){{0,3}}? (?:is|be):?"
    rf"(?: to play| playing)?) {_ARTICLES}$"
)
_NAMED = re.compile(rf"\b{_CHOOSE} {_ARTICLES}$")
_COMES_FIRST = re.compile(rf"(?:^|\b(?:so|therefore|thus|instead|actually),? ){_ARTICLES}$")
_NEGATED = re.compile(r"n't\b|\b(?:not|never|cannot|avoid\w*|instead of|than|over|rule out)\b")
_NOT_THIS_TURN = re.compile(
    r"\b(?:if|unless|whether|either|could|might|suppose|consider|next turn|later"
    r"|played|plays|drew|applied|discarded)\b"
)

# The words after a move.
_IS = r" (?:is|seems|looks|would be|will be)(?: (?:the|an?|my|too|very|much|\w+ly))*"
_PRAISED = re.compile(rf"{_IS} {_BEST}\b| it is\b")
_DISMISSED = re.compile(
    rf"\?|{_IS} (?:bad|worse|worst|mistake|blunder|wrong|illegal|useless|pointless|tempting"
    rf"|(?<=too )\w+|not (?:\w+ )?(?:good|safe|legal|allowed|possible|ideal|option|{_BEST}))\b"
    r"| (?:would|will) (?:lose|(?:put|knock) me out)"
)
_EXPLAINED = re.compile(r"(?:[:,]| -) (?!\d)| \(| (?:because|since|as|to|for|keeps|protects)\b")
_PUT_OFF = re.compile(rf" (?:\w+ ){{0,2}}(?:next turn|later)\b|,? or {_ARTICLES}\d")

# Sentences that go back on what came before.
_SECOND_THOUGHT = re.compile(r"\b(?:wait|actually|on second thoughts?|correction|instead)\b")
_RETRACTION = re.compile(
    r"(?:(?:but|wait|actually|hmm+|oh)\W+)*"
    r"(?:no(?:[,.!]|$| wait)|scratch that|that(?:'s| is| would be) (?:an? )?(?:bad|wrong|mistake))"
)

_CONTEXT = 120  # the characters before a move that may bear on it


def parse_move(reply: str, mask: ArrayLike, **options: Unpack[GameOptions]) -> int:
    """Read the move that a reply to `move_prompt` settles on.

    The reply may reason first, in think tags or in the open, use any letter case and Markdown,
    and name moves that it then rejects. Players are numbered as in the prompt.

    Args:
        reply: The model's text.
        mask: The 63 flags that mark the legal actions.
        **options: The game's options.

    Returns:
        The number of a legal action.

    Raises:
        OnzeError: If the reply settles on no move, or on an illegal or incomplete one. The
            message is worded for the model, so it can go into the next prompt.

    Example:
        >>> import numpy as np
        >>> mask = np.isin(np.arange(63), [11, 15])  # 5 on Player 1, or 7
        >>> parse_move("Playing 5 on Player 1 is too risky, so I'll go with **Italia**.", mask)
        15
    """
    if not isinstance(reply, str):
        raise OnzeError(f"a reply must be text, not {reply!r:.80}")
    players = Options.parse(options).num_players
    legal = PartialMove.among(legal_actions_in(mask), OWN_SEAT, players)
    sentences = plain_sentences(reply)
    if len(sentences) == 1:  # it may be a short form, as a person types it
        with contextlib.suppress(OnzeError):
            if (action := legal.answered(sentences[0]).action) is not None:
                return action
    return _settled_action(_mentions(sentences), legal)


def _mentions(sentences: list[str]) -> list[_Mention]:
    """The moves that the reply names and does not take back, in order."""
    options = _listed_options(sentences)
    mentions: list[_Mention] = []
    for place, sentence in enumerate(sentences):
        if mentions and _RETRACTION.match(sentence):
            mentions = [earlier for earlier in mentions if earlier.move != mentions[-1].move]
        if _SECOND_THOUGHT.search(sentence):
            mentions = [_at_most(earlier, _Stance.DECIDED) for earlier in mentions]
        for mention in _mentions_in(sentence):
            if mention.stance == _Stance.REJECTED:
                mentions = [earlier for earlier in mentions if earlier.move != mention.move]
            elif place in options:
                mentions.append(_at_most(mention, _Stance.NAMED))
            elif place == len(sentences) - 1 and _MOVE.fullmatch(sentence):
                mentions.append(mention._replace(stance=_Stance.LABELLED))  # as the prompt asks
            else:
                mentions.append(mention)
    return mentions


def _at_most(mention: _Mention, stance: _Stance) -> _Mention:
    return mention._replace(stance=min(mention.stance, stance))


def _listed_options(sentences: list[str]) -> set[int]:
    """Where different moves stand alone, they are a list or headings, and not decisions.

    Only a move that closes the reply, apart from the others, is its answer.
    """
    alone = {place for place, sentence in enumerate(sentences) if _MOVE.fullmatch(sentence)}
    if len({sentences[place] for place in alone}) < 2:
        return set()
    last = len(sentences) - 1
    return alone if last - 1 in alone else alone - {last}


def _mentions_in(sentence: str) -> Iterator[_Mention]:
    for found in _MOVE.finditer(sentence):
        context = sentence[max(found.start() - _CONTEXT, 0) : found.start()]
        before = _CLAUSE_START.split(context)[-1]
        after = sentence[found.end() : found.end() + _CONTEXT]
        target = found["target"] or found["holder"] or found["late_target"]
        has_details = target or found["value"]
        comes_first = _COMES_FIRST.search(context)
        if _NEGATED.search(before) or _DISMISSED.match(after):
            stance = _Stance.REJECTED
        elif _NOT_THIS_TURN.search(before) or _PUT_OFF.match(after) or before.endswith(" or "):
            continue
        elif _LABELLED.search(before):
            stance = _Stance.LABELLED
        elif _DECIDED.search(before) or _PRAISED.match(after) or (comes_first and not after):
            stance = _Stance.DECIDED
        elif has_details or _NAMED.search(before) or (comes_first and _EXPLAINED.match(after)):
            stance = _Stance.NAMED
        else:
            continue  # a number that is no move
        yield _Mention(found["card"], target, found["value"], stance)


def _settled_action(mentions: list[_Mention], legal: PartialMove) -> int:
    if not mentions:
        raise OnzeError("The reply names no move.")
    firmest = max(mention.stance for mention in mentions)
    candidates = [mention for mention in mentions if mention.stance == firmest]
    if firmest > _Stance.NAMED:
        candidates = candidates[-1:]
    if len({mention.card for mention in candidates}) > 1:
        raise OnzeError("The reply names several moves, and settles on none.")
    move = _fitting_moves(candidates[-1], legal)
    if move.action is not None and firmest > _Stance.NAMED:
        return move.action

    # "I play the 11" is completed by the one whole move with an 11 that the reply names.
    whole = set()
    for mention in mentions:
        with contextlib.suppress(OnzeError):
            whole.add(_fitting_moves(mention, legal).action)
    fitting = legal.answered(candidates[-1].card) if firmest == _Stance.NAMED else move
    actions = [action for action in fitting.moves if action in whole]
    if len(actions) > 1:
        raise OnzeError("The reply names several moves, and settles on none.")
    if not actions:
        raise OnzeError(f"The move is not complete. {move.what_fits(move.asking)}")
    return actions[0]


def _fitting_moves(mention: _Mention, legal: PartialMove) -> PartialMove:
    """The legal moves that fit a mention. If there is none, the error says why."""
    move = legal.answered(mention.card)
    if mention.target == _OPPONENT:
        if legal.players == 2:
            move = move.answered("on 1")
    elif mention.target is not None:
        is_harmless = mention.target in ONESELF and move.choices(Part.TARGET) == [NO_TARGET]
        if not is_harmless:  # "7 on myself" can only mean the 7
            move = move.answered(f"on {mention.target}")
    if mention.value is not None:
        move = move.answered(f"naming {mention.value}")
    return move

"""A small open language model plays a few rounds against `perfect`, and the solver grades it."""

import argparse

from transformers import AutoModelForCausalLM, AutoTokenizer

import onze
import onze_agents

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="name or folder")
parser.add_argument("--games", type=int, default=6)
arguments = parser.parse_args()

# One round with the cards 2, 3, 5, 6, 7, 9 and 10, which is solved in a moment.
OPTIONS: onze.GameOptions = {"episode": "round", "deck": [0, 1, 1, 0, 1, 1, 1, 0, 1, 1, 0]}
# A model this small rambles unless its reply is begun and ended for it. A larger one can reason.
OPENING, STOPS, MAX_NEW_TOKENS = "My move:", [".", "\n"], 24

tokenizer = AutoTokenizer.from_pretrained(arguments.model, padding_side="left")
tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
model = AutoModelForCausalLM.from_pretrained(arguments.model, dtype="float32")


def replies(prompts: list[str]) -> list[str | None]:
    chats = [
        [{"role": "user", "content": prompt}, {"role": "assistant", "content": OPENING}]
        for prompt in prompts
    ]
    inputs = tokenizer.apply_chat_template(
        chats, continue_final_message=True, padding=True, return_dict=True, return_tensors="pt"
    )
    tokens = model.generate(
        **inputs,
        max_new_tokens=MAX_NEW_TOKENS,
        stop_strings=STOPS,
        tokenizer=tokenizer,
        do_sample=False,
    )
    new_tokens = tokens[:, inputs["input_ids"].shape[1] :]
    endings = tokenizer.batch_decode(new_tokens, skip_special_tokens=True)
    texts = [OPENING + ending for ending in endings]
    for text in texts:
        print(f"The model replies {text!r}")
    cut_off = (new_tokens != tokenizer.pad_token_id).sum(dim=1) == MAX_NEW_TOKENS
    return [None if is_cut else text for text, is_cut in zip(texts, cut_off, strict=True)]


policy = onze_agents.TextPolicy(replies, batch_size=8, **OPTIONS)
findings = onze_agents.compare(
    {"model": policy}, against="perfect", games=arguments.games, keep_games=True
)
print(findings)

losses = []
for number, record in enumerate(findings.records, start=1):
    seat = record["players"].index("model")
    graded = onze_agents.review(record)
    print(f"\nGame {number}\n{graded.text(seat)}")
    own = [move for move in graded.moves if move.seat == seat]
    losses += [move.loss for move in own if not move.forced and not move.invalid_reply]

print(f"\nPrompts sent: {policy.prompts_sent}. Random moves: {policy.invalid_replies}.")
if losses:
    mean_loss = sum(losses) / len(losses)
    print(f"Its {len(losses)} own moves lost {mean_loss:.1%} of a win each, on average.")

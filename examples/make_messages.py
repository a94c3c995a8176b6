"""Writes messages.csv: made-up text messages, put together from the phrases below."""

import csv
import random
import re
from pathlib import Path

WORDS = {
    "name": "Sam|Priya|Tom|Ana|Mum|Dad|Leo|Grace|Omar|Jo|Nina|Ben",
    "day": "today|tonight|tomorrow|on Monday|on Tuesday|on Friday|on Saturday|this weekend|next week",
    "time": "at 7|at 8.30|around noon|after work|at half six|before lunch|at ten",
    "place": "the station|the cafe|the library|the gym|the office|the park|school|your place|the pub",
    "thing": "keys|charger|umbrella|notes|jacket|tickets|book|glasses|lunch box|bike lock",
    "food": "milk|bread|eggs|pasta|coffee|rice|apples|cheese|pizza",
    "prize": "a prize|a cash prize|a free holiday|a new phone|a gift card|a cruise|a shopping voucher",
    "sum": "$500|$1000|£250|£900|£2000|€750|$5000",
    "code": "80122|87066|62468|81010|69911",
    "account": "bank account|card|mobile account|email account|streaming subscription|tax account",
    "link": "claim.example|win-now.example|secure-login.example|offers.example|parcel-fee.example",
}

HAM = (
    "||||Hi {name},|Hey,|Morning!|Sorry,|Ok,|{name},|Oh and|Thanks!",
    "are we still meeting at {place} {day}?|I'll be at {place} {time}|can you pick up some {food} on the way "
    "home?|I left my {thing} at {place}|running late, the bus never came|see you at lunch {day}|are you free "
    "{day}?|call me when you get this|did you find your {thing}?|{name} says dinner is {time}|the meeting "
    "moved, it's {day} now|we won the match!|how did the exam go?|I paid you back for the {food}|happy "
    "birthday, have a lovely day|the parcel came, I put it by the door|I'm cooking {day} if you want to come|"
    "just got home, so tired|could you send me the photos?|the doctor can see me {day} {time}|{name} got "
    "top marks at school|I need to go to the bank {day}|my phone is nearly dead|that film was really good",
    "|||See you soon.|Love you.|Let me know.|No rush.|Talk later.|Say hi to {name}.|x|Bring the {thing}.",
)

SPAM = (
    "|||URGENT!|Congratulations!|WINNER!|Final notice:|Dear customer,|FREE MSG:|Hi,|Alert:",
    "you have won {prize}|you have won {prize} worth {sum}|you have won {sum} in our prize draw|you've won "
    "{prize}|you are the lucky winner of {prize}|you have been chosen to receive {prize}|your lottery ticket "
    "has won the jackpot of {sum}|win {prize} today|you have an unclaimed reward of {sum} cash|claim your "
    "free prize now|your number was selected for {prize} worth {sum}|your {account} is suspended|"
    "your parcel is held until a fee is paid|you are owed a refund of {sum}|get a loan of {sum} with "
    "no credit check|earn {sum} a week from home|claim {prize} before midnight|free entry to our weekly draw "
    "for {sum}|unusual activity was found on your {account}|exclusive offer, 80% off {day} only|your free "
    "ringtones are waiting|double your money with crypto, guaranteed|you have 1 new voicemail",
    "Call {code} now to claim.|Text WIN to {code}.|Verify your details at {link}|Click {link} now!|Reply YES "
    "to collect.|Txt STOP to opt out.|Offer ends {day}, visit {link}|Call now, £1.50/min.|Let me know.|",
)

# Each reads like the other class, so that an evaluation has mistakes to show.
HARD = (
    ("spam", "Hi Mum, my phone is dead so this is my new one. Could you send me some money?"),
    ("spam", "Hey, are you free tonight? I left some photos for you on my page"),
    ("ham", "Congratulations! Your poem was selected for our weekly newsletter"),
)


def message(parts: tuple[str, str, str], chance: random.Random) -> str:
    opening, body, ending = (chance.choice(part.split("|")) for part in parts)
    if not opening.endswith((",", "and")):
        body = body[0].upper() + body[1:]
    if ending and body[-1] not in "?!":
        body += "."
    words = {slot: chance.choice(choices.split("|")) for slot, choices in WORDS.items()}
    return " ".join(filter(None, (opening, body, ending))).format(**words)


def main() -> None:
    chance = random.Random(0)
    rows: dict[frozenset[str], tuple[str, str]] = {}
    while len(rows) < 400 - len(HARD):
        label, parts = ("spam", SPAM) if chance.random() < 0.25 else ("ham", HAM)
        text = message(parts, chance)
        # To a model, messages with the same words are the same row.
        rows.setdefault(frozenset(re.findall(r"\w\w+", text.lower())), (label, text))
    with Path(__file__).with_name("messages.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerows([("label", "text"), *rows.values(), *HARD])


if __name__ == "__main__":
    main()

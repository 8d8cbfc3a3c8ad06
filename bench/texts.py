"""Seeded texts of ordinary English words."""

import random

SHORTEST, LONGEST = 5, 100
_VOCABULARY = """
the a an and but or because although while when after before with without about into over under through of in on at
it this that they we you she he everyone nobody is was are were has had would could never always often almost very
film story actor music scene ending book meal room service journey hotel city garden morning evening family friend
child teacher window river market price table letter picture voice idea problem question answer reason moment year
good great lovely warm clever honest bright gentle funny fresh beautiful pleasant strong simple quiet happy generous
bad dull slow cold broken noisy empty awful weak tired rude bitter strange long small old new early late expensive
love enjoy admire like hate regret forget remember watch read find make take give keep leave wait return begin seem
walked opened laughed cried promised failed worked arrived changed surprised bored helped ruined saved finished
"""


def generate(count: int, seed: int) -> list[str]:
    """Distinct texts whose lengths cover the range evenly, so that a short run has the same mix as a long one."""
    chance = random.Random(seed)
    words = _VOCABULARY.split()
    texts: list[str] = []
    while len(texts) < count:
        length = SHORTEST + round((LONGEST - SHORTEST) * len(texts) / max(count - 1, 1))
        text = " ".join(chance.choices(words, k=length))
        if text not in texts:
            texts.append(text)
    chance.shuffle(texts)
    return texts

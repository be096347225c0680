"""Text to compose lines of. It has the shape of English and the usual places for marks, but knows no word."""

import random
import string

from ...models.ink.letters import ALPHABET, LETTERS_AND_DIGITS

_VOWELS = "aaaaeeeeeeiiiioooouuy"
_CONSONANTS = "bbccccddddfffggghhhhjkklllllmmmnnnnnnpppqrrrrrrssssssttttttttvvwwxyz"
_ENDINGS, _JOINS = "....,,,,!!??:;", "--''/_.@=+*&"


def made_up_text(length: int, chance: random.Random) -> str:
    """Up to `length` characters, at least one, with no space at either end."""
    text, capitals = "", chance.random() < 0.15
    jumbled = chance.choice([LETTERS_AND_DIGITS, ALPHABET[1:]]) if chance.random() < 0.14 else ""
    while len(text) < length:
        text += "".join(chance.choices(jumbled, k=chance.randint(2, 9))) if jumbled else _phrase(chance)
        text += " "
    return (text.upper() if capitals else text)[:length].rstrip()


def _phrase(chance: random.Random) -> str:
    word, kind = _word(chance), chance.random()
    if kind < 0.17:
        return word + chance.choice(_ENDINGS)
    if kind < 0.23:
        return word + chance.choice(_JOINS) + _word(chance)
    if kind < 0.28:
        pair = chance.choice(["()", "()", '""', '""', "''", "[]", "{}", "<>"])
        return pair[0] + word + pair[1]
    if kind < 0.32:
        return chance.choice(string.punctuation) + chance.choice(["", word])
    return word


def _word(chance: random.Random) -> str:
    kind, length = chance.random(), chance.choice([2, 2, 3, 3, 3, 4, 4, 5, 5, 6, 7, 8, 10])
    if kind < 0.04:
        return chance.choice("IIaaA")
    if kind < 0.16:
        number = "".join(chance.choices(string.digits, k=chance.randint(1, 5)))
        return number + (chance.choice(".,:-/") + str(chance.randint(0, 99)) if kind < 0.07 else "")
    word, vowel = "", chance.random() < 0.3
    while len(word) < length:
        letter = chance.choice(string.ascii_lowercase if kind > 0.85 else _VOWELS if vowel else _CONSONANTS)
        word += letter * (2 if word and chance.random() < (0.2 if letter in "lseot" else 0.02) else 1)
        vowel = chance.random() < (0.17 if vowel else 0.66)
    case = chance.random()
    return word.capitalize() if case < 0.22 else word.upper() if case < 0.3 else word

"""Breaking a cipher by Metropolis, as in Diaconis's "The Markov chain Monte Carlo revolution".

A speech from Hamlet is scrambled with a random key. It is read back with the textbook's model of
letter pairs, and with the default model of five letters. The plot goes to cipher.png.
"""

import random
from string import ascii_lowercase

import matplotlib.pyplot as plt
import numpy as np

import sojourn as sj

SPEECH = (
    "to be or not to be that is the question whether tis nobler in the mind to suffer the slings "
    "and arrows of outrageous fortune or to take arms against a sea of troubles and by opposing "
    "end them to die to sleep no more and by a sleep to say we end the heart ache and the thousand "
    "natural shocks that flesh is heir to"
)

key = dict(zip(ascii_lowercase, random.Random(1).sample(ascii_lowercase, 26), strict=True))
ciphertext = SPEECH.translate(str.maketrans(key))
print(ciphertext)

figure, (climb, sureness) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
letters = sorted(set(SPEECH) - {" "})
for order, name, shift in (2, "letter pairs", -0.2), (5, "five letters", 0.2):
    result = sj.decipher(ciphertext, order=order, seed=1)
    right = np.mean([a == b for a, b in zip(result.plaintext, SPEECH, strict=True) if b != " "])
    print(f"\nScored by {name}, {right:.1%} of the letters are right:\n{result.plaintext}")
    climb.plot(result.trace / len(ciphertext), label=name)
    confidence = [result.confidence[key[letter]] for letter in letters]
    sureness.bar(np.arange(len(letters)) + shift, confidence, width=0.4)

climb.set(xlabel="sweep over all swaps", ylabel="log likelihood a character")
climb.legend()
sureness.set_xticks(range(len(letters)), letters)
sureness.set(xlabel="true letter", ylabel="confidence in the letter found")
figure.savefig("cipher.png")
plt.close(figure)

"""Latent Dirichlet allocation on the "bars" of Griffiths and Steyvers (2004).

A word is a pixel of a 5 x 5 picture, a topic is one row or column of pixels, and a document is a
mixture of a few topics. Collapsed Gibbs sampling finds the ten bars from the counts alone.
"""

import matplotlib.pyplot as plt
import numpy as np

import sojourn as sj

random = np.random.default_rng(1)
bars = np.vstack([np.kron(np.eye(5), np.ones(5)), np.kron(np.ones(5), np.eye(5))]) / 5
shares = random.dirichlet(np.full(10, 0.3), size=1200)
counts = random.multinomial(100, shares @ bars)
training, held_out = counts[:1000], counts[1000:]

lda = sj.LDA(n_components=10, random_state=1).fit(training)
topics = lda.components_ / lda.components_.sum(axis=1, keepdims=True)
distances = np.abs(bars[:, None] - topics).sum(axis=2) / 2

print(f"Each bar is within {distances.min(axis=1).max():.3f} of a topic, in total variation.")
print(f"The learned alpha is {lda.doc_topic_prior_.mean():.2f} on average; the truth is 0.3.")
print(f"Held-out perplexity is {lda.perplexity(held_out):.1f}; guessing gives 25.")

figure = plt.figure(figsize=(9, 5), layout="constrained")
panels = figure.subfigures(3, height_ratios=[1, 1, 2])
rows = {"Documents": training[:10], "Learned topics": topics[distances.argmin(axis=1)]}
for panel, (title, pictures) in zip(panels, rows.items(), strict=False):
    panel.suptitle(title)
    for axes, picture in zip(panel.subplots(1, 10), pictures, strict=True):
        axes.imshow(picture.reshape(5, 5), cmap="Blues", vmin=0)
        axes.set(xticks=[], yticks=[])
axes = panels[2].subplots()
axes.plot(np.arange(1, lda.n_iter_ + 1), lda.log_likelihood_)
axes.set(xlabel="sweep", ylabel="log likelihood per token")
figure.savefig("topic_model.png")

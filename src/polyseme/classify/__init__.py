"""Fisher's discriminant and naive Bayes, as scikit-learn estimators that stream and merge."""

from polyseme.classify.categorical import CategoricalNB
from polyseme.classify.counts import BernoulliNB, ComplementNB, MultinomialNB
from polyseme.classify.fisher import FisherDiscriminant
from polyseme.classify.gaussian import GaussianNB
from polyseme.classify.lda import LinearDiscriminantAnalysis
from polyseme.classify.mixed import MixedNB

__all__ = [
    "BernoulliNB",
    "CategoricalNB",
    "ComplementNB",
    "FisherDiscriminant",
    "GaussianNB",
    "LinearDiscriminantAnalysis",
    "MixedNB",
    "MultinomialNB",
]

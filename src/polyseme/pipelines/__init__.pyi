from .corpus import embed_corpus as embed_corpus
from .tabular.classifier import load_classifier as load_classifier
from .tabular.fit import fit_classifier as fit_classifier
from .tabular.label import label as label
from .vectorizer import ElmoVectorizer as ElmoVectorizer

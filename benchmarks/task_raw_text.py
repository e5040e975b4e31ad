"""The span models of `task_models.py`, on long texts and with no predicates given."""

import gzip
import json
import random
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import harness
import task_models
from limits import run
from task_cases import CASES

from polyseme import tasks
from polyseme.data.annotations.frames import read_frames
from polyseme.data.options import ReadOptions
from polyseme.defaults import DEFAULT_MODEL
from polyseme.metrics.spans import Span, span_scores
from polyseme.wording import percent

N_WORDS = (500, 5000, 50_000)
N_ARTICLES = 10
N_QUESTIONS = 20  # of each article
ARTICLE_WORDS = 5000


def memory(models: dict[str, Path], corpus: Path, folder: Path) -> None:
    rows = []
    for task in "qa", "coref":
        rows.append([f"`{task}`"])
        for n_words in N_WORDS:
            text = " ".join(map(" ".join, harness.read_sentences(corpus, n_words)))
            fields = {"context": text, "question": "Who won?"} if task == "qa" else {"text": text}
            (path := folder / "input.jsonl").write_text(json.dumps(fields))
            seconds, _, megabytes = run("task", "predict", models[task], path)
            rows[-1].append(f"{seconds:.1f} s, {megabytes:,.0f} MB")
    harness.print_table(["One text of", *(f"{n:,} tokens" for n in N_WORDS)], rows)


def distraction(model: tasks.TaskModel, path: Path, folder: Path) -> None:
    """The same questions about their own paragraph, and about the whole start of its article."""
    rng, alone, together = random.Random(0), [], []
    articles = [own["paragraphs"] for own in json.loads(gzip.decompress(path.read_bytes()))["data"]]
    long_enough = [own for own in articles if count_words(own) >= ARTICLE_WORDS]
    for paragraphs in rng.sample(long_enough, N_ARTICLES):
        while count_words(paragraphs[:-1]) >= ARTICLE_WORDS:
            paragraphs.pop()
        whole = "\n\n".join(own["context"] for own in paragraphs)
        asked = [(own["context"], qa) for own in paragraphs for qa in own["qas"]]
        for context, qa in rng.sample(asked, N_QUESTIONS):
            fields = {"question": qa["question"], "answers": [a["text"] for a in qa["answers"]]}
            alone.append({"context": context, **fields})
            together.append({"context": whole, **fields})
    for label, questions in ("their paragraph", alone), (f"{ARTICLE_WORDS:,} words", together):
        (path := folder / "questions.json").write_text(json.dumps(questions))
        print(f"F1 of {len(questions)} questions in {label}:", percent(model.evaluate(path)["f1"]))


def count_words(paragraphs: list[dict]) -> int:
    return sum(len(own["context"].split()) for own in paragraphs)


def predicates(model: tasks.TaskModel, path: Path) -> None:
    with warnings.catch_warnings(action="ignore"):  # of frames with no predicate
        records = list(read_frames(path, ReadOptions(), needs_label=True))
    truths, found = [], []
    for record, answer in zip(records, model.predict(r.texts[0] for r in records), strict=True):
        marked = {frame.predicate for frame in record.target} - {None}
        starts = (frame["predicate"]["start"] for frame in answer["frames"])
        for spans, tokens in (
            (truths, marked),
            (found, (answer["text"].count(" ", 0, start) for start in starts)),
        ):
            spans.append([Span(at, at + 1, "V") for at in tokens])
    print("F1 of finding the predicates:", percent(span_scores(truths, found)["f1"]))


def main() -> None:
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--work", type=Path, default=harness.WORK / "tasks")
    parser.add_argument("--minutes", type=float, help="for each run, in place of the task's own")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    args = parser.parse_args()
    models = {}
    for name in "qa", "srl", "coref":
        case = CASES[name]._replace(minutes=args.minutes or CASES[name].minutes)
        models[name] = args.work / f"{name}-{Path(args.model).name}-{case.minutes:g}"
        # Apart, since this process's peak memory is a floor under those that it measures.
        with ProcessPoolExecutor(1, get_context("spawn")) as apart:
            apart.submit(task_models.run, case, args.model, args.data, models[name]).result()
    print(f"{harness.describe_machine()}\n")
    with tempfile.TemporaryDirectory() as folder:
        memory(models, args.corpus, Path(folder))
        distraction(tasks.load(models["qa"]), args.data / CASES["qa"].test, Path(folder))
    predicates(tasks.load(models["srl"]), args.data / CASES["srl"].test)


if __name__ == "__main__":
    main()

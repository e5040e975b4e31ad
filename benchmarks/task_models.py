"""Each task with a biLM and with a baseline, given the same CPU time. A stopped run goes on."""

import json
from pathlib import Path

import harness
from task_cases import CASES, Case, gain, tallies, train

from polyseme import tasks
from polyseme.defaults import DEFAULT_MODEL
from polyseme.wording import percent


def run(case: Case, elmo: str, data: Path, folder: Path) -> dict:
    """Train, unless that was done, and tally the test examples."""
    if not (result := folder / "result.json").exists():
        took = train(case, elmo, data, folder)
        model = tasks.load(folder, precision=case.settings.get("precision", "float32"))
        found = {"minutes": took, "dev": model.dev_score, "mix": model.mix}
        result.write_text(json.dumps({**found, "tallies": tallies(model, data / case.test)}))
    return json.loads(result.read_text())


def main() -> None:
    parser = harness.argument_parser(__doc__, corpus=None)
    parser.add_argument("names", nargs="*", default=list(CASES), help="by default, all")
    parser.add_argument("--minutes", type=float, help="for each run, in place of the task's own")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--baseline", default="none", help="another biLM (default: no biLM)")
    parser.add_argument("--work", type=Path, default=harness.WORK / "tasks")
    args = parser.parse_args()
    rows = []
    for name in args.names:
        case = CASES[name]._replace(minutes=args.minutes or CASES[name].minutes)
        both = [
            run(case, elmo, args.data, args.work / f"{name}-{Path(elmo).name}-{case.minutes:g}")
            for elmo in (args.baseline, args.model)
        ]
        scores, difference = gain(both[0]["tallies"], both[1]["tallies"], case.task)
        rows.append(
            [
                f"`{case.task}`",
                case.data,
                *map(percent, scores),
                difference,
                ", ".join(percent(found["dev"]) for found in both),
                ", ".join(f"{found['minutes']:.1f}" for found in both),
                ", ".join(f"{weight:.2f}" for weight in both[1]["mix"]["input"]["weights"]),
            ]
        )
    print(f"{harness.describe_machine()}\n")
    header = ["Task", "Data", args.baseline, args.model, "Gain (95% interval)", "Dev", "Minutes"]
    harness.print_table([*header, "Mix"], rows)


if __name__ == "__main__":
    main()
